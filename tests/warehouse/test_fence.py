"""The fence, on real drivers."""

from contextlib import closing

import pymysql
import pytest

from lockd_client import FENCE_DDL, InvalidInput
from tests.harness.docs import recipe
from tests.warehouse.conftest import only
from tests.warehouse.loads import NEW

pytestmark = pytest.mark.slow


@only("mariadb")
@pytest.mark.parametrize("driver", ["MySQLdb", "pymysql"])
def test_the_fence_needs_a_transaction_that_it_can_see(loads, client, name, driver):
    import MySQLdb

    loads.run(FENCE_DDL)
    connect = {"MySQLdb": MySQLdb, "pymysql": pymysql}[driver].connect
    with client.lease(name) as lease, closing(connect(**loads.settings, autocommit=True)) as connection:
        with pytest.raises(InvalidInput, match="needs a transaction"):
            lease.fence(connection)
        connection.query("BEGIN")
        lease.fence(connection)
        connection.commit()
        connection.autocommit(False)
        lease.fence(connection)


@pytest.mark.parametrize("has_row", [False, True])
def test_the_plain_sql_fence_fails_unless_it_guards(shell, loads, has_row):
    loads.run(FENCE_DDL)
    if has_row:
        loads.run(recipe("docs/coordinate.md", "VALUES ('table/w_sales_f', 0)"))
    for token, is_current in ((5, True), (6, True), (5, False)):
        fence = recipe("docs/coordinate.md", "$LOCKD_TOKEN").replace("$LOCKD_TOKEN", str(token))
        shell()(*loads.cli(f"BEGIN; {fence} {NEW}; COMMIT"), exits=0 if has_row and is_current else 1)
    assert loads.writers() == (["new", "new"] if has_row else [])
