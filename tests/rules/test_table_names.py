import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockd.rules.errors import TryAgain
from lockd.rules.leases import recovery
from lockd.rules.loads.tables import AllocateTable
from lockd.rules.state.ledger import Ledger
from lockd.rules.state.transaction import Counters, Needs, Past, Transaction
from lockd_shared import dialects
from tests.rules.test_overruns import START

LIMITS = {
    "oracle": 30,
    **dict.fromkeys(("oracle12", "mssql", "teradata", "db2", "hive", "spark"), 128),
    "postgresql": 63,
    "redshift": 127,
    **dict.fromkeys(("mysql", "mariadb"), 64),
    **dict.fromkeys(("snowflake", "databricks"), 255),
    **dict.fromkeys(("bigquery", "sqlite", "duckdb"), 1024),
}
NO_DOLLAR = ("databricks", "bigquery", "hive", "spark")

any_text = st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=12)
tricky = [
    "10ORDERS",
    "0ORDERS",
    "X",
    "X_2",
    "X_3",
    "매출_사실",
    'dw."a.b"',
    "?",
    "W" * 200 + "A",
    "W" * 200 + "B",
    "龍" * 255,
]
orders = st.fixed_dictionaries(
    {
        "target": st.sampled_from(tricky) | any_text | st.none(),
        "session": st.sampled_from([None, "1", "2", "02", "123", "1231", "9" * 40, "T000001"]) | any_text,
        "scope": st.sampled_from(["prod", "test"]),
        "kind": st.sampled_from(list(dialects.PREFIXES)),
        "dialect": st.sampled_from(list(LIMITS)),
        "max_length": st.sampled_from([8, 20, 1024]),
    }
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(orders, max_size=30))
def test_names_are_legal_distinct_and_stable_in_every_dialect(wanted):
    assert LIMITS.keys() == dialects.DIALECTS.keys()
    needs = Needs(Counters(0, 0, 0, 0, 0))
    tx = Transaction(Ledger(), needs.counters, Past(needs), 0, START)
    owners, tags = {}, []

    def allocate(number, order):
        command = AllocateTable(request_id=str(number), tag=order["target"] is None, **order)
        needs.records.clear()
        command.declare(needs, tx.ledger)
        tx.past.records |= {(kind, key): None for kind, keys in needs.records.items() for key in keys}
        return command.apply(tx).table

    for number, order in enumerate(wanted):
        name = allocate(number, order)
        assert allocate(number, order) == name
        assert re.fullmatch(r"[A-Z][A-Z0-9_$]*|[a-z][a-z0-9_$]*", name)
        assert len(name) <= min(LIMITS[order["dialect"]], order["max_length"])
        assert "$" not in name or order["dialect"] not in NO_DOLLAR
        owner = (order["scope"], order["session"].casefold() if order["session"] else number)
        assert owners.setdefault(name.lower(), owner) == owner
        if order["target"] is None:
            tags.append(name.lower())
    assert all(len(tag) == 7 for tag in tags)
    assert not any(name.partition("_")[2].startswith(tuple(tags)) for name in owners)


def test_no_name_that_may_have_been_forgotten_is_given_after_a_loss(story, monkeypatch):
    def table(**owner):
        return story.ask(AllocateTable, target="T", **owner).table

    remembered = table(session="8", scope="prod")
    with monkeypatch.context() as failover:
        failover.setattr(
            recovery, "notice_loss", lambda tx, *_: recovery.recover(tx, recovery.Loss("", 1, 980))
        )
        with pytest.raises(TryAgain):
            table(session="9", scope="test")
    assert table(session="9", scope="test") == table(session="9", scope="test") == "I$_9_T_101"
    # Session 103 may have had I$_103_T.
    assert table() == "I$_0103_T"
    assert table(session="8", scope="prod") == remembered == "I$_8_T"
