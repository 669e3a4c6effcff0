import pytest

from lockd_client import InvalidInput, TooManyErrors
from tests.harness.waiting import until


def last(client, name):
    return client.run(next(client.history(name)).id)


def test_steps_and_counts_inside_a_run_need_no_arguments(lockctl, server, name):
    script = """
        lockctl step extract -- sh -c 'lockctl report --rows 10; lockctl report --rows 5 --errors 2'
        lockctl step load -- sh -c 'exit 4'; echo $?
        lockctl report --step checks --errors 1 --inserted 13
        lockctl table W_SALES_F --session 1 >/dev/null
    """
    assert lockctl("run", name, "--", "sh", "-c", script).stdout == "4\n"
    detail = last(server.client(), name)
    assert (detail.run.description, detail.run.rows, detail.run.inserted) == (
        "Complete with 3 errors",
        15,
        13,
    )
    steps = [(step.name, step.status, step.rows, step.errors) for step in detail.steps]
    assert steps == [("extract", "C", 15, 2), ("load", "F", None, None), ("checks", None, None, 1)]
    shown = lockctl("show", detail.run.id).stdout
    assert all(text in shown for text in ("extract", "W_SALES_F", "2 rejected rows in step extract"))
    lockctl("report", "--rows", "1", exits=2)
    lockctl("step", "late", "--name", name, "--guid", detail.run.guid, "--", "touch", "ran", exits=76)
    assert not (lockctl.folder / "ran").exists()


def test_a_retried_report_counts_once(client, name):
    client.acquire(name, guid="g")
    report = {"request_id": name, "name": name, "guid": "g", "step": "s", "errors": 2, "error_log": "a\nb\n"}
    for _ in range(2):
        client.transport.call("Report", report)
    with pytest.raises(InvalidInput, match="rows"):
        client.work(name, guid="g").report(rows=-1, errors=5)
    detail = last(client, name)
    assert (detail.run.errors, detail.steps[0].errors, detail.error_log) == (2, 2, "a\nb\n")


@pytest.mark.parametrize(
    ("script", "options", "code", "description"),
    [
        (": > log", [], 0, "Complete"),
        ("printf 'a\\n\\nb\\n' > log", ["--max-errors", "2"], 0, "Complete with 2 errors"),
        ("printf 'a\\nb\\n' > log", ["--max-errors", "1"], 65, "Failed. 2 errors, more than the 1 allowed"),
        ("echo a > log; exit 3", [], 3, "Failed. Exit code 3"),
        ("true", [], 65, "Failed. the command did not touch the error log log"),
        ("rm log", [], 65, "Failed. cannot read the error log log: No such file or directory"),
        (
            "rm log; mkdir log",
            ["--log-optional"],
            65,
            "Failed. cannot read the error log log: it is not a regular file",
        ),
        ("chmod 600 log", [], 65, "Failed. the command did not touch the error log log"),
        (
            ": > log; lockctl report --error-log no; true",
            [],
            65,
            "Failed. cannot read the error log no: No such file or directory",
        ),
        ("true", ["--log-optional"], 0, "Complete"),
        ("rm log", ["--log-optional"], 0, "Complete"),
        (
            ": > log; lockctl report --errors 1 --max-errors 0; true",
            [],
            65,
            "Failed. 1 error, more than the 0 allowed",
        ),
    ],
)
def test_a_wrapped_commands_error_log(lockctl, server, name, script, options, code, description):
    (lockctl.folder / "log").write_text("yesterday's reject\n")
    lockctl("run", name, "--error-log", "log", *options, "--", "sh", "-c", script, exits=code)
    assert last(server.client(), name).run.description == description


def test_a_plan_can_branch_on_too_many_errors(lockctl, client, name):
    (lockctl.folder / "log").write_bytes(b"\x1b[2Jbad\xff\tpassword=hunter2\n" + b"row\n" * 50_000)
    client.acquire(name, guid="g")
    lockctl("report", "--name", name, "--guid", "g", "--error-log", "log", "--max-errors", "10", exits=65)
    lockctl("report", "--name", name, "--guid", "g", "--error-log", "missing", exits=65)
    description = client.complete(name, guid="g").run.description
    assert description.startswith("Complete with 50001 errors. A report failed: cannot read the error log")
    kept = last(client, name).error_log
    assert kept.startswith(" [2Jbad\ufffd\tpassword=***\nrow\n")
    assert len(kept.removesuffix("...[cut]\n").encode()) == 65_536


def test_the_python_block(client, name):
    client.set_job(name, vars={"hint": "FULL"})
    with pytest.raises(TooManyErrors), client.lease(name, max_errors=1) as lease:
        assert lease.vars == {"HINT": "FULL"}
        assert lease.table("W_SALES_F", dialect="postgresql").endswith("_w_sales_f")
        with lease.step("load") as step:
            step.report(rows=7, errors=0)
        with lease.step("check") as step:
            step.report(errors=2)
    detail = last(client, name)
    assert (detail.run.status, [step.status for step in detail.steps]) == ("F", ["C", "F"])


def test_a_variable_reaches_the_next_run_and_the_change_is_audited(lockctl, client, name):
    events = client.watch(name)
    lockctl("job", "set", name, "--var", "HINT=/*+ $(x) 'y' */\r", "--var", "DB_PASSWORD=hunter2")
    script = """
        lockctl job set "$LOCKD_NAME" --var HINT=new >&2
        lockctl step s -- printenv LOCKD_VAR_HINT LOCKD_VAR_DB_PASSWORD
    """
    assert lockctl("run", name, "--", "sh", "-c", script).stdout == "/*+ $(x) 'y' */\nhunter2\n"
    assert lockctl("run", name, "--", "printenv", "LOCKD_VAR_HINT").stdout == "new\n"
    assert "var DB_PASSWORD none -> ***; var HINT none -> /*+" in next(events).description
    assert "hunter2" not in lockctl("job", "show", name).stdout + lockctl("history", name, "--json").stdout
    assert client.set_job(name, unset_vars=["db_password"]).vars == {"HINT": "new"}


def test_overruns_are_flagged_once_and_free_nothing(db, start_server, shell):
    server = start_server(db, "--overrun-floor", "0.2")
    client, lockctl = server.client(), shell("lockctl", LOCKD_ADDR=server.address)
    with client.lease("a") as lease, lease.step("load"):
        assert "no baseline" in lockctl("status").stdout
    with client.lease("a") as lease, lease.step("load"):
        until(lambda: (run := client.status().runs[0]).overrun and run.open_steps[0].overrun)
        assert "OVERRUNNING" in lockctl("status").stdout
        lease.check()
    detail = last(client, "a")
    assert ([event.kind for event in detail.events].count("overrun"), detail.steps[0].overrun) == (2, True)
    assert detail.run.status == "C"
