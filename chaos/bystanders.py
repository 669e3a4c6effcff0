"""Strangers who use the warehouses from the jobs' host, under their logins. lockd must end none."""

import threading
from contextlib import contextmanager
from functools import partial

import psycopg

from chaos.background import in_background

PLACES = ("PostgreSQL", "the pooler", "ClickHouse")
_SPELL_SECONDS = 0.3


@contextmanager
def standing_by(cluster, journal):
    is_over = threading.Event()

    def use_postgresql(url):
        # It is busy, then idle in its transaction, and then idle.
        with psycopg.connect(url, prepare_threshold=None) as link:
            link.execute(f"SELECT pg_sleep({_SPELL_SECONDS})")
            is_over.wait(_SPELL_SECONDS)
            link.commit()
            is_over.wait(_SPELL_SECONDS)
            link.execute("SELECT 1")

    def use_clickhouse():
        cluster.clickhouse.sql("SELECT sleep(0.1) FROM system.numbers LIMIT 8", user="etl")

    def keep_using(place, use):
        while not is_over.is_set():
            try:
                use()
                journal.write("bystander", place=place, error=None)
            except (psycopg.Error, RuntimeError, OSError) as error:
                journal.write("bystander", place=place, error=str(error).strip())
                is_over.wait(_SPELL_SECONDS)

    urls = [cluster.warehouse_variables[each] for each in ("CHAOS_WAREHOUSE", "CHAOS_POOLER")]
    uses = [*(partial(use_postgresql, url) for url in urls), use_clickhouse]
    loops = [partial(keep_using, place, use) for place, use in zip(PLACES, uses, strict=True)]
    with in_background(loops, is_over):
        yield
