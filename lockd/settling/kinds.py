"""The kinds of place that `--warehouse PREFIX=URL` can name, and the adapter of each."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import URL

from lockd.rules.errors import Invalid
from lockd.rules.state.settlement import split_address
from lockd.rules.text import identifiers
from lockd.settling.masking import MaskedPlace
from lockd.settling.place import Place
from lockd.store import database
from lockd.warehouse import connecting

_FORM = "--warehouse takes PREFIX=URL, such as dw/=postgresql://lockd@pg1/dw, or PREFIX=probe:PROGRAM"
_LOGINS = "lockd_logins"
_PASSWORD_FILE = "lockd_password_file"
_VIA = "lockd_via"
_OWN_PARAMETERS = (_LOGINS, _PASSWORD_FILE, _VIA)


class Adapter(NamedTuple):
    # Its file in this package, which is also its `kind`.
    module: str
    class_name: str
    # The extra that installs its vendor's library.
    extra: str | None = None
    # The usual ports of an HTTP warehouse that speaks other protocols too.
    ports: frozenset[int] = frozenset()


# By the scheme of the URL.
ADAPTERS = {
    "postgresql": Adapter("postgresql", "PostgreSql"),
    "mysql": Adapter("mysql", "MySql"),
    "mariadb": Adapter("mysql", "MySql"),
    "oracle": Adapter("oracle", "Oracle"),
    "mssql": Adapter("sqlserver", "SqlServer"),
    "clickhouse": Adapter("clickhouse", "ClickHouse", ports=frozenset({8123, 8443, 9000, 9440})),
    "trino": Adapter("trino", "Trino"),
    "snowflake": Adapter("snowflake", "Snowflake", "snowflake"),
    "bigquery": Adapter("bigquery", "BigQuery", "bigquery"),
    "databricks": Adapter("databricks", "Databricks", "databricks"),
    "probe": Adapter("probe", "Probe"),
}


class WarehouseOption(NamedTuple):
    """One `--warehouse PREFIX=URL`, parsed."""

    # Folded like a name. An empty one covers every name.
    prefix: str
    # Without lockd's own parameters. A probe's program is its `database`.
    url: URL
    # The logins that the prefix's jobs use, folded. If none are given, any login may be theirs.
    logins: frozenset[str] = frozenset()
    # The host and port of each pooler or proxy in front of it.
    via: tuple[tuple[str, int], ...] = ()


def parse_coverage(typed: str) -> WarehouseOption:
    # No message repeats the text, which may hold a password.
    prefix, equals, address = (part.strip() for part in typed.partition("="))
    is_probe = address.startswith("probe:")
    if not equals or "://" in prefix or not (is_probe or "://" in address):
        raise Invalid(_FORM)
    if prefix.endswith("*"):
        raise Invalid("a --warehouse prefix is literal, so leave out the *. An empty one covers every name")
    prefix = prefix and identifiers.identifier("--warehouse prefix", prefix)[1]
    if is_probe:
        if not (program := address.removeprefix("probe:")):
            raise Invalid(_FORM)
        return WarehouseOption(prefix, URL.create("probe", database=program))
    url = _parse_url(address)
    logins = frozenset(each.casefold() for each in _listed(url, _LOGINS))
    via = tuple(map(_relay, _listed(url, _VIA)))
    return WarehouseOption(prefix, _with_password(url).difference_update_query(_OWN_PARAMETERS), logins, via)


def open_place(url: URL) -> Place:
    """This makes no connection. Whatever goes wrong with the place later is Trouble, with no secret in it."""
    adapter = ADAPTERS[url.get_backend_name()]
    try:
        # Vendors' libraries are large and optional, so only those that are needed are loaded.
        module = import_module(f"{__package__}.{adapter.module}")
        return MaskedPlace(url, getattr(module, adapter.class_name))
    except ImportError as error:
        if not adapter.extra:
            raise
        raise Invalid(
            f"a {adapter.module}:// warehouse needs a library that is not installed ({error}). "
            f'In your clone of lockd, run: pip install ".[{adapter.extra}]"'
        ) from None


def listening_ports(url: URL) -> frozenset[int]:
    """Return an HTTP warehouse's ports. If its URL has an unusual one, the usual ones may be another's."""
    usual = ADAPTERS[url.get_backend_name()].ports
    return usual if url.port is None or url.port in usual else frozenset({url.port})


def _parse_url(address: str) -> URL:
    # An @ in a parameter would be read as the end of the login, and the rest of a password as the host.
    if "@" in address.partition("?")[2] or address.count("@") > 1:
        raise Invalid("in a --warehouse URL, write an @ in the user or password as %40, and a ? as %3F")
    url = database.parse_url(address) if address.startswith("postgres") else connecting.parse_url(address)
    if url.get_backend_name() not in ADAPTERS:
        raise Invalid(f"lockd can end sessions in {', '.join(ADAPTERS)}, but not in {url.get_backend_name()}")
    if any(name.startswith("lockd_") and name not in _OWN_PARAMETERS for name in url.query):
        raise Invalid(f"lockd's own parameters in a --warehouse URL are {', '.join(_OWN_PARAMETERS)}")
    if url.drivername in ("mysql", "mariadb"):
        return url.set(drivername=f"{url.drivername}+pymysql")
    return url


def _listed(url: URL, parameter: str) -> list[str]:
    values = url.normalized_query.get(parameter, ())
    return [each.strip() for value in values for each in value.split(",") if each.strip()]


def _relay(typed: str) -> tuple[str, int]:
    host, port = split_address(typed)
    if not (host and port):
        raise Invalid(f"{_VIA} takes HOST:PORT, with commas between several")
    return host, port


def _with_password(url: URL) -> URL:
    if not (paths := url.normalized_query.get(_PASSWORD_FILE)):
        return url
    if url.password or len(paths) > 1:
        raise Invalid(f"a --warehouse URL takes one password: its own, or one {_PASSWORD_FILE}")
    try:
        password = Path(paths[0]).read_text(encoding="utf-8").rstrip("\r\n")
    except OSError as error:
        raise Invalid(f"cannot read the {_PASSWORD_FILE} {paths[0]}: {error.strerror}") from None
    except ValueError:
        raise Invalid(f"the {_PASSWORD_FILE} {paths[0]} is not UTF-8 text") from None
    if not password:
        raise Invalid(f"the {_PASSWORD_FILE} {paths[0]} is empty")
    return url.set(password=password)
