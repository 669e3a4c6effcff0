"""How SQL Server and Azure SQL list their sessions and end one. This is from the manuals, and was not run."""

from sqlalchemy import Connection, text

from lockd.rules.state.database_sessions import Session
from lockd.settling.place import Trouble
from lockd.settling.sql import Blind, LocalTimeDatabase

# A Managed Instance has another number, and the permissions of SQL Server.
_AZURE_SQL_DATABASE = 5
_IDENTITY = text(
    "SELECT CAST(SERVERPROPERTY('EngineEdition') AS int), DB_NAME(), "
    "QUOTENAME(SUSER_SNAME()), QUOTENAME(USER_NAME())"
)
_HAS_ON_SERVER = text("SELECT HAS_PERMS_BY_NAME(NULL, NULL, :permission)")
_HAS_ON_DATABASE = text("SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', :permission)")


class SqlServer(LocalTimeDatabase):
    kind = "sqlserver"
    default_port = 1433
    # Azure SQL Database may hide a client's port.
    listing = """
        SELECT s.session_id, CONVERT(varchar(36), c.connection_id), s.login_name, s.program_name,
               CASE WHEN c.client_tcp_port IS NULL AND c.net_transport <> 'TCP' THEN 'local'
                    ELSE CONCAT(c.client_net_address, ':', COALESCE(c.client_tcp_port, 0)) END,
               CASE WHEN s.status = 'sleeping' THEN 0 ELSE 1 END, c.connect_time,
               (SELECT MAX(r.total_elapsed_time) / 1000.0 FROM sys.dm_exec_requests r
                WHERE r.session_id = s.session_id)
        FROM sys.dm_exec_sessions s JOIN sys.dm_exec_connections c ON c.session_id = s.session_id
        WHERE s.is_user_process = 1 AND s.session_id <> @@SPID AND c.parent_connection_id IS NULL"""
    place = """
        SELECT TOP 1 local_net_address, local_tcp_port, NULL FROM sys.dm_exec_connections
        WHERE session_id = @@SPID"""
    clock = "SELECT GETDATE(), GETUTCDATE()"

    def lacking_grants(self, connection: Connection) -> list[str]:
        edition, database, login, user = connection.execute(_IDENTITY).one()
        if edition != _AZURE_SQL_DATABASE:
            has, to_see, to_end = _HAS_ON_SERVER, "VIEW SERVER STATE", "ALTER ANY CONNECTION"
            grants = {each: f"USE master; GRANT {each} TO {login};" for each in (to_see, to_end)}
        elif database == "master":
            raise Trouble("Azure SQL lists the sessions of one database only, so name your jobs' in the URL")
        else:
            has, to_see, to_end = _HAS_ON_DATABASE, "VIEW DATABASE STATE", "KILL DATABASE CONNECTION"
            grants = {each: f"GRANT {each} TO {user};" for each in (to_see, to_end)}
        lacking = {
            permission: grant
            for permission, grant in grants.items()
            if not connection.scalar(has, {"permission": permission})
        }
        if to_see in lacking:
            raise Blind(lacking.values())
        # Azure's smallest tiers and its elastic pools refuse this in spite of the grant, and say why.
        connection.execute(text(self.place))
        return list(lacking.values())

    def end_session(self, connection: Connection, session: Session) -> bool:
        # Session ids are reused at once.
        statement = f"""
            IF EXISTS (SELECT 1 FROM sys.dm_exec_connections WHERE connection_id = :proof)
            BEGIN KILL {int(session.id)}; SELECT 1 END ELSE SELECT 0"""
        return bool(connection.scalar(text(statement), {"proof": session.proof}))
