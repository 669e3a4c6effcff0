"""How PostgreSQL lists its sessions and ends one."""

from collections.abc import Sequence

from sqlalchemy import Connection, text

from lockd.rules.state.database_sessions import Session
from lockd.settling.sql import Age, Blind, SessionRow, SqlDatabase, prepared_transaction


class PostgreSql(SqlDatabase):
    kind = "postgresql"
    default_port = 5432
    # A pooler gives a session to one client after another, so its name is part of the proof.
    _proof = "concat_ws(' ', extract(epoch FROM backend_start), application_name)"
    listing = f"""
        SELECT pid, {_proof}, usename, application_name,
               coalesce(host(client_addr) || ':' || client_port, 'local'),
               state NOT LIKE 'idle%', extract(epoch FROM clock_timestamp() - backend_start),
               extract(epoch FROM clock_timestamp() - least(xact_start, query_start))
        FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    place = (
        "SELECT host(inet_server_addr()), current_setting('port'), '/.s.PGSQL.' || current_setting('port')"
    )

    def lacking_grants(self, connection: Connection) -> list[str]:
        roles = """
            SELECT quote_ident(current_user),
                   pg_has_role('pg_read_all_stats', 'USAGE'), pg_has_role('pg_signal_backend', 'USAGE')"""
        user, can_see, can_end = connection.execute(text(roles)).one()
        lacking = [] if can_end else [f"GRANT pg_signal_backend TO {user};"]
        if not can_see:
            raise Blind([f"GRANT pg_read_all_stats TO {user};", *lacking])
        return lacking

    def ages(self, connection: Connection, rows: Sequence[SessionRow]) -> list[Age]:
        return [(float(row.began), float(row.began)) for row in rows]

    def prepared_transactions(self, connection: Connection) -> list[Session]:
        listing = "SELECT gid, owner, extract(epoch FROM clock_timestamp() - prepared) FROM pg_prepared_xacts"
        return [
            prepared_transaction(name, owner, (float(age), float(age)))
            for name, owner, age in connection.execute(text(listing))
        ]

    def end_session(self, connection: Connection, session: Session) -> bool:
        statement = f"""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE pid = :id AND {self._proof} = :proof"""
        return bool(connection.scalar(text(statement), {"id": int(session.id), "proof": session.proof}))
