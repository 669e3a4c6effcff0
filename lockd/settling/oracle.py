"""How Oracle lists its sessions and ends one. This is from its manuals and Amazon's, and was not run."""

import re

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from lockd.rules.state.database_sessions import Session
from lockd.settling.sql import Blind, LocalTimeDatabase

_NO_SUCH_VIEW, _NO_SUCH_SESSION, _MARKED_FOR_KILL = "ORA-00942", "ORA-00030", "ORA-00031"
_OWN_SESSION = "SYS_CONTEXT('USERENV', 'INSTANCE') * 65536 + SYS_CONTEXT('USERENV', 'SID')"
_HAS_ALTER_SYSTEM = text("SELECT 1 FROM session_privs WHERE privilege = 'ALTER SYSTEM'")
# Amazon RDS grants ALTER SYSTEM to nobody, and has a package in its place.
_IS_RDS = text("SELECT 1 FROM all_users WHERE username = 'RDSADMIN'")
_HAS_RDS_PACKAGE = text(
    "SELECT 1 FROM all_objects WHERE owner = 'RDSADMIN' AND object_name = 'RDSADMIN_UTIL'"
)
_RDS_KILL = text(
    "BEGIN rdsadmin.rdsadmin_util.kill(sid => :sid, serial => :serial, method => 'IMMEDIATE'); END;"
)


class Oracle(LocalTimeDatabase):
    kind = "oracle"
    default_port = 1521
    clients_name_their_hosts = True
    # A killed session stays listed until its client calls again, but without a transaction it holds nothing.
    # In a cluster this very query has parallel workers, whose ownerid is its instance and sid in one number.
    listing = f"""
        SELECT sid || ',' || serial# || ',@' || inst_id, 'unique', username, client_identifier,
               CASE WHEN port > 0 THEN machine || ':' || port ELSE 'local' END,
               CASE WHEN status IN ('ACTIVE', 'KILLED') THEN 1 ELSE 0 END, logon_time,
               CASE WHEN status = 'ACTIVE' THEN last_call_et END
        FROM gv$session WHERE type = 'USER' AND (status <> 'KILLED' OR taddr IS NOT NULL)
        AND {_OWN_SESSION} NOT IN (inst_id * 65536 + sid, COALESCE(ownerid, 0))"""
    place = "SELECT NULL, NULL, NULL FROM dual"
    clock = "SELECT SYSDATE, SYS_EXTRACT_UTC(SYSTIMESTAMP) FROM dual"

    def lacking_grants(self, connection: Connection) -> list[str]:
        can_see = _can_see_sessions(connection)
        can_end = connection.scalar(_HAS_ALTER_SYSTEM) or connection.scalar(_HAS_RDS_PACKAGE)
        if can_see and can_end:
            return []
        user = connection.scalar(text("SELECT USER FROM dual"))
        if connection.scalar(_IS_RDS):
            to_see = f"EXEC rdsadmin.rdsadmin_util.grant_sys_object('GV_$SESSION', '{user}', 'SELECT');"
            to_end = f'GRANT EXECUTE ON rdsadmin.rdsadmin_util TO "{user}";'
        else:
            to_see = f'GRANT SELECT ON SYS.GV_$SESSION TO "{user}";'
            to_end = f'GRANT ALTER SYSTEM TO "{user}";'
        lacking = [] if can_end else [to_end]
        if not can_see:
            raise Blind([to_see, *lacking])
        return lacking

    def end_session(self, connection: Connection, session: Session) -> bool:
        sid, serial, instance = map(int, re.findall(r"\d+", session.id))
        try:
            if connection.scalar(_HAS_ALTER_SYSTEM) or not connection.scalar(_IS_RDS):
                kill = f"ALTER SYSTEM KILL SESSION '{sid},{serial},@{instance}' IMMEDIATE"
                connection.exec_driver_sql(kill)
            else:
                connection.execute(_RDS_KILL, {"sid": sid, "serial": serial})
        except DBAPIError as error:
            if _NO_SUCH_SESSION in str(error.orig):
                return False
            # It will go once it has rolled back.
            if _MARKED_FOR_KILL not in str(error.orig):
                raise
        return True


def _can_see_sessions(connection: Connection) -> bool:
    try:
        connection.execute(text("SELECT 1 FROM gv$session WHERE 1 = 0"))
    except DBAPIError as error:
        if _NO_SUCH_VIEW in str(error.orig):
            return False
        raise
    return True
