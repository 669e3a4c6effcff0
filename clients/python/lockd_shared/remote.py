"""How a supervisor recognises work that goes on elsewhere. lockctl.sh is sent the same lists."""

LAUNCHER, CLIENT, HIDDEN, REQUEST = "launcher", "client", "hidden", "request"

LAUNCHERS = (
    "ssh",
    "plink",
    "docker",
    "docker-compose",
    "podman",
    "nerdctl",
    "kubectl",
    "oc",
    "srun",
    "sbatch",
    "qsub",
)
# They start ssh only to move files.
FILE_MOVERS = ("git", "sftp", "scp", "rsync")
# Each with its kind of warehouse. Linux cuts a program's name to 15 characters.
WAREHOUSE_PROGRAMS = {
    "clickhouse": "clickhouse",
    "clickhouse-clie": "clickhouse",
    "trino": "trino",
    "snow": "snowflake",
    "snowsql": "snowflake",
    "bq": "bigquery",
    "dbsqlcli": "databricks",
}
