from types import SimpleNamespace

import pytest

from lockd.api import keys
from lockd_client import Busy, InvalidInput, NotPermitted
from tests.harness.http import fetch
from tests.harness.server import ForkedServer
from tests.harness.waiting import until


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def teams(request, new_database, tmp_path_factory):
    file = tmp_path_factory.mktemp("teams") / "keys.jsonl"
    secrets = {team: keys.add(file, team, "admin", [f"{team}/", "table/"]) for team in ("dw", "hr", "art")}
    secrets["root"] = keys.add(file, "root", "admin", [])
    server = ForkedServer(file.parent, new_database(request.param), "--keys", file).start()
    clients = {who: server.client(api_key=secret) for who, secret in secrets.items()}
    yield SimpleNamespace(server=server, file=file, secrets=secrets, **clients)
    server.kill()


def test_a_page_of_tables_has_nothing_of_another_teams(teams):
    teams.art.acquire("art/a", guid="g")
    for number in range(505):
        teams.art.work("art/a", guid="g").table("A_SALARIES", session=number)
        teams.art.table("A_SALARIES", scope="art/prod", session=number)
    own = teams.dw.table("Z_SALES", scope="dw/prod")
    page = teams.dw.transport.call("ListTables", {}).fields
    assert own in [table.name for table in page["tables"]] and "salaries" not in str(page).lower()
    assert sum(table.target == "A_SALARIES" for table in teams.art.tables()) == 1010


def test_a_blocker_of_another_team_shows_only_which_run_it_is_and_who_started_it(teams):
    theirs = teams.hr.acquire("hr/payroll", guid="their-guid", write=["table/shared", "hr/salaries"])
    sighting = {"server": "hr-db:5432", "state": "unknown"}
    ending = {"request_id": "end", "name": "hr/payroll", "guid": "their-guid", "connections": [sighting]}
    teams.hr.transport.call("Fail", {**ending, "reason": "their-reason"})
    waiter = {"request_id": "waiter", "name": "dw/b", "guid": "g", "wait_seconds": 600}
    teams.dw.transport.call("Acquire", {**waiter, "reads": ["table/shared"]})
    with pytest.raises(Busy) as refusal:
        teams.dw.acquire("dw/a", guid="g", read="table/shared")
    teams.dw.pause("table/shared", reason="r")
    page = fetch(f"{teams.server.url}/", headers={"Cookie": f"lockd_key={teams.secrets['dw']}"}).text
    answers = [refusal.value, teams.dw.check("table/shared"), teams.dw.drain("table/shared", timeout=0)]
    for told in map(repr, (*answers, refusal.value.blockers, teams.dw.status().waiters[0].blockers, page)):
        assert "hr/payroll" in told or "dw/b" in told
        assert not any(each in told for each in ("their-", "hr-db", "hr/salaries"))
    assert theirs.user in str(refusal.value)
    assert "force-release" not in str(refusal.value) and "pid" not in str(refusal.value)


def test_a_request_id_belongs_to_its_keys_label(teams):
    def call(who, method, **fields):
        return getattr(teams, who).transport.call(method, {"request_id": "batch-78-start", **fields}).fields

    runs = [call(who, "Acquire", name=f"{who}/78", guid="g", supervised=True)["run"] for who in ("dw", "hr")]
    assert call("hr", "Acquire", name="hr/78", guid="g", supervised=True)["run"].id == runs[1].id
    assert "run" not in call("art", "Cancel")
    assert call("hr", "Cancel")["run"].id == runs[1].id
    assert teams.dw.run(runs[0].id).run.status == "R"
    assert call("root", "Pause", name="x/78", reason="r")["pauses"]
    assert len({call(who, "AllocateTable", target="T", scope="table/")["table"] for who in ("dw", "hr")}) == 2


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("Pause", {"reason": "r"}),
        ("Acquire", {"guid": "g", "writes": ["table/more"]}),
        ("Complete", {"guid": "g"}),
        ("Report", {"guid": "g", "rows": 1}),
    ],
)
def test_reusing_an_id_for_another_request_is_an_error(teams, name, method, fields):
    teams.dw.transport.call("Acquire", {"request_id": name, "name": name, "guid": "g"})
    with pytest.raises(InvalidInput, match="used for another request"):
        teams.dw.transport.call(method, {"request_id": name, "name": name, **fields})


def is_known(teams, secret):
    try:
        return bool(teams.server.client(api_key=secret).check("free"))
    except NotPermitted:
        return False


@pytest.mark.parametrize("edit", ["#{}", "  # José has left {}", "// {}", "oops"])
def test_a_key_whose_line_is_commented_out_is_revoked(teams, edit):
    secret, before = keys.add(teams.file, "leaver", "reader", []), teams.file.read_text()
    assert is_known(teams, secret)
    *others, line = before.splitlines()
    teams.file.write_text("\r\n".join([*others, edit.format(line), ""]), encoding="latin-1")
    until(lambda: not is_known(teams, secret))
    assert is_known(teams, teams.secrets["root"])
    teams.file.write_text(before)


def test_a_slip_in_a_keys_own_line_does_not_revoke_it_and_a_comment_outlives_an_edit(teams):
    before = f"# Ask the data team\n\n{teams.file.read_text()}"
    errors = teams.server.log().count(" ERROR ")
    teams.file.write_text(before.replace('"root",', '"root"'))
    until(lambda: is_known(teams, teams.secrets["root"]) and teams.server.log().count(" ERROR ") > errors)
    assert is_known(teams, teams.secrets["root"])
    teams.file.write_text(before)
    keys.add(teams.file, "new", "reader", [])
    assert teams.file.read_text().startswith(before)
