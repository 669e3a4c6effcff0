import json
from datetime import UTC

import pytest

from lockd.api import keys
from lockd.rules import bounds
from lockd.rules.errors import Invalid
from lockd.rules.jobs import job_file
from lockd.rules.jobs.applying import ApplyJobs, Switch
from lockd.rules.jobs.job_settings import SetJob
from lockd.store.database import Database, parse_url
from lockd.store.read import job_lists
from lockd_client import InvalidInput
from lockd_client.job_file import as_document
from tests.harness.docs import recipe
from tests.harness.http import fetch
from tests.harness.service import Service


def test_defaults_reach_every_name_and_the_longest_prefix_wins(client, name):
    file = f"""
        [prefixes."{name}/"]
        owner = "Data"
        within = "4h"
        timezone = "Asia/Seoul"
        vars = {{ A = "1", B = "1" }}
        [prefixes."{name}/sales/"]
        owner = "Sales"
        max_duration = "2h"
        vars = {{ B = "2" }}
        [jobs."{name}/sales/nightly"]
        schedule = "0 2 * * *"
    """
    assert client.apply_jobs(file).added == 3
    [job] = client.jobs(prefix=name)
    assert (job.owner, job.deadline_at.astimezone(UTC).hour) == ("Sales", 21)
    assert client.job(f"{name}/other").owner == "Data"
    run = client.acquire(f"{name}/sales/unlisted", guid="g")
    assert (run.vars, run.overrun_after_seconds) == ({"A": "1", "B": "2"}, 7200)

    assert client.apply_jobs(file.replace("Asia/Seoul", "UTC").replace('"2h"', '"3h"')).changed == 2
    assert client.job(job.name).deadline_at.hour == 6
    assert client.run(run.id).run.overrun_after_seconds == 10800
    with pytest.raises(InvalidInput, match=r'nightly"\]: a schedule needs'):
        client.apply_jobs(f'[prefixes."{name}/"]')


def test_an_export_has_no_secret_and_applies_as_no_change(client, server, name):
    secrets = {"DB_PASSWORD": "hunter2", "DSN": "postgresql://etl:hunter2@db/dw", "SQL": " a\n\tb " * 900}
    client.set_job(name, vars=secrets, max_duration=61.234, owner='Équipe "A"', limit=2)
    exported, written = (
        client.export_jobs(prefix=name),
        "SELECT count(*) FROM lockd_events WHERE name = :name",
    )
    events = server.sql(written, name=name)
    assert client.apply_jobs(exported).message == "nothing differs"
    assert server.sql(written, name=name) == events

    applied = client.apply_jobs(exported.replace("limit = 2", "limit = 3"))
    assert applied.diff == [f'~ [jobs."{name}"] limit 2 -> 3']
    rotated = client.apply_jobs(exported.replace('"***"', '"hunter3"', 1), dry_run=True)
    assert "var DB_PASSWORD *** -> ***" in rotated.diff[0]
    assert "hunter" not in exported + rotated.diff[0]
    [(stored,)] = server.sql("SELECT CAST(raw_vars AS TEXT) FROM lockd_jobs WHERE name = :name", name=name)
    assert json.loads(stored) == secrets
    client.delete_job(name)
    with pytest.raises(InvalidInput, match="DB_PASSWORD is masked"):
        client.apply_jobs(exported)


def test_a_bad_file_changes_nothing_and_pruning_stays_under_its_prefixes(client, name):
    for each in ("dw/old", "hr/old"):
        client.set_job(f"{name}/{each}", limit=2)
    file = f'[prefixes."{name}/dw/"]\n[jobs."{name}/dw/new"]\n'
    with pytest.raises(InvalidInput, match=r"bad\"\]: lockd has no receiver 'nobody'"):
        client.apply_jobs(f'{file}[jobs."{name}/bad"]\nnotify = ["nobody"]', prune=True)
    with pytest.raises(InvalidInput, match="no receiver"):
        client.set_job(name, notify="nobody")
    assert client.apply_jobs(file, prune=True, dry_run=True).deleted == 1
    assert [job.name[-6:] for job in client.jobs(prefix=name)] == ["dw/old", "hr/old"]
    client.apply_jobs(file, prune=True)
    assert [job.name[-6:] for job in client.jobs(prefix=name)] == ["dw/new", "hr/old"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[jobs.a]\nshedule = "x"', """[jobs."a"]: unknown key 'shedule'. Did you mean schedule?"""),
        ("[job.a]", "Did you mean jobs?"),
        ("[jobs.dw.nightly]", "needs quotes"),
        ("[[jobs]]", "must be tables"),
        ("[jobs.a]\n[jobs.A]", 'the same name as [jobs."a"]'),
        ('[jobs.a]\nschedule = "0 25 * * *"', "bad hour"),
        ('[jobs.a]\nschedule = "0 0 2 * * *"', "five fields"),
        ('[jobs.a]\nschedule = ["0 2 * * *", 3]', "or a list of them"),
        ('[jobs.a]\nschedule = "0 0 30 2 *"', "bad day-of-month"),
        *((f'[jobs.a]\ntimezone = "{zone}"', "not a time zone") for zone in ("Asia", "../x", "Mars/Base")),
        ('[jobs.a]\nwithin = "04:00"', "within: '04:00' is ambiguous"),
        ("[jobs.a]\nlimit = true", "whole number"),
        ('[jobs.a]\nrunbook = "javascript:x"', "must be a URL"),
        ("[prefixes.a]\nlimit = 2", "only for a job"),
        ("[jobs.a]\nlimit = ", "not valid TOML"),
    ],
)
def test_an_error_names_its_place(text, complaint):
    with pytest.raises((Invalid, InvalidInput)) as refusal:
        job_file.read(as_document(text))
    assert complaint in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_file_may_be_saved_in_any_way(encoding, ending):
    content = f'[jobs.a]{ending}owner = "Équipe"'.encode(encoding)
    assert job_file.read(as_document(content)).jobs["a"].owner == "Équipe"


def test_a_plan_that_is_out_of_date_changes_nothing(db):
    service = Service(Database.open(parse_url(db)))
    request = service.make(ApplyJobs, document=as_document("[prefixes.a]\nowner = 'x'\n[jobs.a]\n[jobs.b]"))

    def switch():
        with service.database.reading() as connection:
            stored = job_lists.stored_settings(connection, request.access)
        return Switch(request=request, change_set=request.compare(stored, ()))

    outdated = switch()
    service.send(service.make(SetJob, name="b", limit=2), replica=1)
    assert service.send(outdated) == [False]
    assert len(switch().change_set.changes) == 3
    assert service.send(switch()) == [True]
    assert service.send(service.make(SetJob, name="ab", limit=2), replica=1)[0].job.owner == "x"
    service.database.close()


def test_the_manual(start_server, shell, tmp_path):
    server = start_server(None, "--alert", "sales=json://127.0.0.1:9/")
    lockctl, sh = (shell(program, LOCKD_ADDR=server.address) for program in ("lockctl", "sh"))
    (tmp_path / "jobs.toml").write_text(recipe("docs/jobs.md", "[prefixes."))
    assert '+ [jobs."dw/nightly"]' in lockctl("job", "apply", "jobs.toml", "--dry-run", exits=1).stdout
    for containing in ("job apply jobs.toml", "job set dw/nightly"):
        sh("-ec", recipe("docs/jobs.md", containing))
    [job] = lockctl.json("job", "list")["jobs"]
    assert (job["name"], job["owner"], job["notify"]) == ("dw/nightly", "Sales data", ["sales"])
    assert "0 2 * * 1-5 Asia/Seoul, within 4h" in lockctl("job", "list").stdout
    lockctl("job", "apply", "-", "--dry-run", "--prune", input=lockctl("job", "export").stdout)
    two_lines = ("--schedule", "0 2 ? * MON-FRI", "--schedule", "0 6 * * SAT-SUN")
    assert "0 2 ? * MON-FRI; 0 6 * * SAT-SUN" in lockctl("job", "set", "dw/nightly", *two_lines).stdout
    lockctl("job", "apply", "-", "--dry-run", input=lockctl("job", "export").stdout)
    assert "schedule" not in lockctl("job", "set", "dw/nightly", "--schedule", "", "--notify", "").stdout
    lockctl("job", "delete", "dw/nightly")
    assert server.client().jobs() == []


def test_a_team_sees_and_changes_only_its_own_jobs_over_many_pages(start_server, tmp_path):
    file = tmp_path / "keys.jsonl"
    secrets = [keys.add(file, "all", "admin", []), keys.add(file, "dw", "admin", ["dw/"])]
    server = start_server(None, "--keys", file, "--alert", "payroll=json://127.0.0.1:9/")
    admin, team = (server.client(api_key=secret) for secret in secrets)
    names = [f"dw/{number:04}" for number in range(bounds.JOBS_IN_METRICS + 1)]
    tables = [*(f'[jobs."{each}"]\n' for each in [*names, "a/x"]), '[prefixes."a/"]\n', '[prefixes."dw/"]\n']
    with pytest.raises(InvalidInput, match="Apply it in parts"):
        admin.apply_jobs("".join(f"[jobs.j{number}]\n" for number in range(bounds.CHANGES_PER_APPLY + 1)))
    admin.apply_jobs("".join(tables))
    for caller, is_told in ((admin, True), (team, False)):
        with pytest.raises(InvalidInput, match="no receiver") as refusal:
            caller.set_job("dw/x", notify="nobody")
        assert ("payroll" in str(refusal.value)) == is_told

    assert "lockd_job" not in fetch(f"{server.url}/metrics").text
    metrics = fetch(f"{server.url}/metrics", headers={"Authorization": f"Bearer {secrets[1]}"}).text
    assert metrics.count('lockd_job_missed{name="dw/') == bounds.JOBS_IN_METRICS
    assert "lockd_jobs_left_out 1.0" in metrics and "a/x" not in metrics
