"""Clients of warehouses that are reached over HTTP. Their queries outlive their connections."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress

from lockd_client.supervisor.processes import tree
from lockd_client.supervisor.sockets.descriptors import open_files
from lockd_shared.remote import CLIENT, LAUNCHER, WAREHOUSE_PROGRAMS

# The Python modules of each kind's drivers.
_DRIVERS = {
    "snowflake": ("snowflake.connector", "snowflake.snowpark"),
    "bigquery": ("google.cloud.bigquery",),
    "databricks": ("databricks.sql", "databricks.sdk"),
    "trino": ("trino.client", "trino.dbapi"),
    "clickhouse": ("clickhouse_connect", "clickhouse_driver"),
    "athena": ("pyathena",),
}
# Airflow's operators and hooks, by the start of their modules after `airflow.providers.`.
_PROVIDERS = {
    (CLIENT, "snowflake"): ("snowflake.",),
    (CLIENT, "bigquery"): (
        *("google.cloud.operators.bigquery", "google.cloud.hooks.bigquery"),
        *("google.cloud.transfers.gcs_to_bigquery", "google.cloud.transfers.bigquery_to_bigquery"),
    ),
    (CLIENT, "databricks"): ("databricks.operators.databricks_sql.", "databricks.hooks.databricks_sql."),
    (CLIENT, "trino"): ("trino.",),
    (CLIENT, "athena"): ("amazon.aws.operators.athena", "amazon.aws.hooks.athena"),
    # lockd's login to Databricks cannot see these, since its history of queries leaves out clusters.
    (LAUNCHER, "a Databricks job"): (
        "databricks.operators.databricks.",
        "databricks.operators.databricks_workflow.",
    ),
    (LAUNCHER, "ssh"): ("ssh.operators.",),
    (LAUNCHER, "a pod"): ("cncf.kubernetes.operators.", "cncf.kubernetes.decorators."),
    (LAUNCHER, "docker"): ("docker.operators.", "docker.decorators."),
}
_MODULES = {
    **{(CLIENT, kind): modules for kind, modules in _DRIVERS.items()},
    **{
        sign: (*_DRIVERS.get(sign[1], ()), *(f"airflow.providers.{each}" for each in starts))
        for sign, starts in _PROVIDERS.items()
    },
}
# In the paths of a process's libraries and jars, or in an import on its command line.
_FILES = {
    "snowflake": re.compile(rb"snowflake[/._-](connector|jdbc|odbc)|libsnowflake", re.IGNORECASE),
    "bigquery": re.compile(rb"bigquery[\w.-]*\.(jar|so)|import bigquery|/bq\.py", re.IGNORECASE),
    "databricks": re.compile(rb"databricks-?jdbc|libsparkodbc|databricks(\.| import )sql", re.IGNORECASE),
    "trino": re.compile(rb"trino-(jdbc|cli)|import trino|from trino"),
    "clickhouse": re.compile(rb"clickhouse[_-](connect|driver|jdbc)"),
}
_PORTS = {8123: "clickhouse"}


def sure_kinds(pid: int, port: int) -> set[str]:
    """Return the kinds of warehouse that this very connection is to, going by its program and port."""
    return set(filter(None, [WAREHOUSE_PROGRAMS.get(tree.name(pid)), _PORTS.get(port)]))


def kinds_of(pid: int, port: int, trusts_libraries: bool) -> set[str]:
    """Return the kinds of warehouse that a process may be using, given that it has a web connection."""
    kinds = sure_kinds(pid, port)
    if pid == os.getpid():
        return kinds | {
            kind for kind, modules in _DRIVERS.items() if any(each in sys.modules for each in modules)
        }
    if kinds or not trusts_libraries:
        return kinds
    files = tree.read(pid, "cmdline") + tree.read(pid, "maps")
    with suppress(PermissionError):
        files += os.fsencode("\n".join(target for _, target in open_files(pid) if target.endswith(".jar")))
    return {kind for kind, pattern in _FILES.items() if pattern.search(files)}


def signs_in(modules: Iterable[str]) -> set[tuple[str, str]]:
    """Return the kind and place of the remote work that code of these modules stands for."""
    names = {f"{module}." for module in modules}
    return {sign for sign, starts in _MODULES.items() if any(name.startswith(starts) for name in names)}
