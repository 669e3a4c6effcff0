"""What `lockctl dbt` does that needs no dbt. tests/plugins/test_dbt.py has the rest."""

import json
import shlex
import sys

import pytest

from lockctl.dbt import claims, selection, steps
from lockd_client.errors import InvalidInput


@pytest.mark.parametrize(
    ("typed", "listed", "label"),
    [
        ("build", "ls", None),
        ("run -f --threads 4 -m a b --vars {}", "ls --select a b --vars {}", "run a b"),
        ("build --threads=4 --select=a+ --exclude b", "ls --select a+ --exclude b", "build a+ --exclude b"),
        ("--target test seed -sa", "--target test ls -s a", "seed a"),
        ("test --selector run --store-failures", "ls --selector run", "test --selector run"),
    ],
)
def test_a_command_line_becomes_a_listing_and_a_label(typed, listed, label):
    selected = selection.of(typed.split())
    assert (selected.ls_arguments[:-4], selected.label) == (listed.split(), label)


@pytest.mark.parametrize("typed", ["retry", "run-operation build", "clone -s run", "--debug"])
def test_a_command_whose_writes_are_unknown_is_refused(typed):
    with pytest.raises(InvalidInput, match="only with these dbt commands: build"):
        selection.of(typed.split())


@pytest.mark.parametrize(
    "spellings",
    [
        ("run -s a b", "run -s b a", "run -m b --select=a b", "run -s 'b  a'"),
        ("build -s a --exclude b c", "build --exclude c -s a --exclude b"),
        ("run -s tag:x,tag:y", "run -s tag:y,tag:x"),
        ("build --resource-type seed", "build --resource-types seed --vars 'password: x'"),
    ],
)
def test_a_selection_has_one_label_however_it_is_spelt(spellings):
    assert len({selection.of(shlex.split(typed)).label for typed in spellings}) == 1


def test_a_selections_once_key_does_not_skip_its_opposite():
    first, second = (selection.of(typed.split()) for typed in ("run --exclude a -s b", "run --exclude a b"))
    assert (first.label, second.label) == ("run b --exclude a", "run --exclude a b")


def test_long_selections_have_short_labels_that_differ():
    first, second = (selection.of(["run", "-s", "a" * 500, last]).label for last in "bc")
    assert first != second and len(first) == 80


def test_a_name_that_is_both_written_and_read_is_written():
    plan = {"written": [["dw", "marts", "Orders"]], "read": [["dw", "raw", "orders"], ["dw", "raw", "days"]]}
    assert claims.named(plan, "table/{table}") == (["table/orders"], ["table/days"])


@pytest.mark.parametrize("template", ["table/", "{schema}", "{table}.{model}", "{table", "{0}"])
def test_a_template_must_name_the_table(template):
    with pytest.raises(ValueError, match="must have"):
        claims.checked_template(template)


@pytest.fixture
def noting(tmp_path):
    """Make a dbt that only leaves notes, as the plug-in would."""

    def make(notes):
        (tmp_path / "notes").write_text("".join(json.dumps(note) + "\n" for note in notes))
        script = tmp_path / "dbt"
        script.write_text('#!/bin/sh\ncat notes >> "$LOCKCTL_DBT_FOLDER/notes.jsonl"\n')
        script.chmod(0o755)
        return script

    return make


def shown(lockctl, name):
    return lockctl.json("show", lockctl.json("history", name)["runs"][0]["id"])


def test_many_failing_models_make_few_alerts(lockctl, name, noting):
    dbt = noting({"kind": "test_failed", "step": f"m{number}", "test": "t"} for number in range(100))
    lockctl("dbt", name, "--dbt", dbt, "--", "test")
    run = shown(lockctl, name)
    assert run["errors"] == 100 and "m99: t failed" in run["error_log"]
    # One for the other models, and one for the total.
    assert sum(event["kind"] == "rejected" for event in run["events"]) <= steps.MOST_STEPS_WITH_ERRORS + 2


def test_models_past_the_limit_of_open_steps_are_still_counted(lockctl, name, noting):
    ended = {"kind": "ended", "rows": 1, "failed": False}
    dbt = noting({**note, "step": f"m{n}"} for note in ({"kind": "started"}, ended) for n in range(260))
    assert "limit of 256 steps" in lockctl("dbt", name, "--dbt", dbt, "--", "run").stderr
    assert shown(lockctl, name)["rows"] == 260


def test_a_dbt_that_does_not_load_the_plug_in_cannot_lock_models(lockctl, name):
    assert "no steps" in lockctl("dbt", name, "--dbt", "true", "--", "run").stderr
    refused = lockctl("dbt", name, "--dbt", "true", "--lock-models", "--", "run", exits=2)
    assert "needs dbt Core 1.8" in refused.stderr


def test_a_script_that_ignores_pythonpath_still_finds_the_plug_in(lockctl, name, tmp_path):
    script = tmp_path / "dbt"
    script.write_text(f"#!{sys.executable} -E\nimport importlib.util as i; assert i.find_spec('dbt_lockctl')")
    script.chmod(0o755)
    lockctl("dbt", name, "--dbt", script, "--", "run")


def test_dbt_does_not_run_with_a_key_that_is_refused(lockd, shell, start_server, tmp_path):
    keys = tmp_path / "keys"
    lockd("keys", "add", "etl", "--role", "runner", "--keys", keys)
    lockctl = shell("lockctl", LOCKD_ADDR=start_server(None, "--keys", keys).address, LOCKD_API_KEY="wrong")
    lockctl("dbt", "dbt/prod", "--dbt", "touch", "--", "ran", exits=77)
    assert not (tmp_path / "ran").exists()
