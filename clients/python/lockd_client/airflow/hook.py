"""The connection type `lockd`."""

from typing import Any

from airflow.sdk import BaseHook

from lockd_client import Client
from lockd_client.errors import InvalidInput
from lockd_client.link.transport import Transport

DEFAULT_CONNECTION = "lockd_default"
_GRPC_PORT, _HTTP_PORT = 7420, 7421
_EXTRAS = ("ca_file", "tls", "dashboard")


class ConnectionSettings:
    def __init__(self, connection: Any) -> None:
        extra = connection.extra_dejson
        if unknown := extra.keys() - set(_EXTRAS):
            raise InvalidInput(
                f"connection {connection.conn_id} has the extra {min(unknown)!r}. "
                f"It takes {', '.join(_EXTRAS)}"
            )
        hosts = [each.strip() for each in (connection.host or "").split(",") if each.strip()]
        if not hosts:
            raise InvalidInput(f"connection {connection.conn_id} has no host")
        port = connection.port or _GRPC_PORT
        tls = extra.get("tls")
        # The arguments of a Client or a Transport.
        self.options: dict[str, Any] = {
            "address": ",".join(
                host if ":" in host.rpartition("]")[2] else f"{host}:{port}" for host in hosts
            ),
            "api_key": connection.password or None,
            "tls": None if tls in (None, "") else str(tls).lower() not in ("0", "false", "no", "off"),
            "ca_file": extra.get("ca_file") or None,
        }
        self.transport = Transport(**self.options)
        first = self.transport.endpoints[0]
        usual = f"{'https' if first.tls else 'http'}://{repr(first).rpartition(':')[0]}:{_HTTP_PORT}"
        self.dashboard = str(extra.get("dashboard") or usual).rstrip("/")

    def variables(self) -> dict[str, str]:
        """Return what `lockctl` and `Client()` need to reach the same lockd."""
        options = self.options | {"tls": None if self.options["tls"] is None else int(self.options["tls"])}
        named = {"ADDR" if name == "address" else name.upper(): value for name, value in options.items()}
        return {f"LOCKD_{name}": str(value) for name, value in named.items() if value is not None}


class LockdHook(BaseHook):
    conn_name_attr = "conn_id"
    default_conn_name = DEFAULT_CONNECTION
    conn_type = "lockd"
    hook_name = "lockd"

    def __init__(self, conn_id: str = DEFAULT_CONNECTION) -> None:
        super().__init__()
        self.conn_id = conn_id

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {
            "hidden_fields": ["schema", "login"],
            "relabeling": {"password": "API key"},
            "placeholders": {
                "host": "One host, or several with commas",
                "port": str(_GRPC_PORT),
                "extra": '{"ca_file": "/etc/lockd/ca.pem", "dashboard": "https://lockd.example.com"}',
            },
        }

    def settings(self) -> ConnectionSettings:
        return ConnectionSettings(self.get_connection(self.conn_id))

    def get_conn(self) -> Client:
        return Client(**self.settings().options)

    def test_connection(self) -> tuple[bool, str]:
        try:
            next(self.get_conn().history(limit=1), None)
        except Exception as error:
            return False, str(error)
        return True, "lockd answered"
