"""What each warehouse allows in the name of a work table."""

from typing import NamedTuple

PREFIXES = {"loading": "C$_", "integration": "I$_", "error": "E$_"}


class NamingRules(NamedTuple):
    # Names are ASCII, so bytes and characters are the same.
    limit: int
    upper: bool
    quotes: str = '""'
    allows_dollar: bool = True
    drops_if_exists: bool = True

    def cased(self, name: str) -> str:
        return name.upper() if self.upper else name.lower()

    def drop_sql(self, name: str) -> str:
        verb = "DROP TABLE IF EXISTS" if self.drops_if_exists else "DROP TABLE"
        return f"{verb} {self.quotes[0]}{name}{self.quotes[1]};"


DIALECTS = {
    "oracle": NamingRules(30, upper=True, drops_if_exists=False),
    "oracle12": NamingRules(128, upper=True, drops_if_exists=False),
    "postgresql": NamingRules(63, upper=False),
    "redshift": NamingRules(127, upper=False),
    "mysql": NamingRules(64, upper=False, quotes="``"),
    "mariadb": NamingRules(64, upper=False, quotes="``"),
    "mssql": NamingRules(128, upper=True, quotes="[]"),
    "teradata": NamingRules(128, upper=True, drops_if_exists=False),
    "db2": NamingRules(128, upper=True, drops_if_exists=False),
    "snowflake": NamingRules(255, upper=True),
    "databricks": NamingRules(255, upper=False, quotes="``", allows_dollar=False),
    "bigquery": NamingRules(1024, upper=False, quotes="``", allows_dollar=False),
    "hive": NamingRules(128, upper=False, quotes="``", allows_dollar=False),
    "spark": NamingRules(128, upper=False, quotes="``", allows_dollar=False),
    "sqlite": NamingRules(1024, upper=False),
    "duckdb": NamingRules(1024, upper=False),
}
