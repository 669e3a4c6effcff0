"""How a supervisor tells a database from any other server. lockctl.sh is sent the same lists."""

POOLER_PORTS = frozenset({6033, 6432, 6543, 25061})
# Those of MySQL, MariaDB, ProxySQL, MySQL Router and StarRocks.
MYSQL_PORTS = frozenset({3306, 3307, 6033, 6446, 9030})
DATABASE_PORTS = {
    *POOLER_PORTS,
    *MYSQL_PORTS,
    *(5432, 5433, 5434, 5439, 25060, 26257),  # PostgreSQL, Redshift, DigitalOcean's and CockroachDB
    *(1521, 1522, 2483, 2484),  # Oracle
    *(1433, 3342),  # SQL Server
    *(5480, 8563, 30015),  # Netezza, Exasol and HANA
}
# A port in WEB_PORTS or OTHER_PORTS is never taken for a database's, even if the process has a driver loaded.
WEB_PORTS = frozenset({80, 443, 3128, 8000, 8080, 8081, 8123, 8443, 8888, 9200, 9440, 9443})
OTHER_PORTS = frozenset(
    {
        *(25, 110, 143, 465, 587, 993, 995, 2525),  # Mail
        *(514, 601, 4317, 4318, 5044, 6514, 8125, 8126, 12201, 24224),  # Logs and metrics
        *(6379, 6380, 11211, 26379),  # Caches
        *(1883, 4222, 5671, 5672, 8883, 9092, 9093, 9094, 61616),  # Queues
        *(9042, 27017),  # Cassandra and MongoDB, whose idle clients always have a request waiting
        *(21, 22, 53, 88, 389, 445, 636, 873, 990),  # Files, shells and names
    }
)
# Programs whose job is to talk to a database, whatever its port.
DATABASE_CLIENTS = (
    *("psql", "pg_restore", "pgloader", "vsql"),
    *("mariadb", "mariadb-import", "mysql", "mysqlimport", "mysqlsh"),
    *("sqlplus", "sqlldr", "impdp", "sqlcmd", "bcp", "isql", "bteq", "db2"),
)
