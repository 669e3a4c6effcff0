"""The load generator on Prefect's concurrency limits. It runs in Prefect's environment, and prints JSON."""

import json
import sys

from prefect import get_client
from prefect.concurrency.sync import concurrency

from bench import generator


def holder(_address):
    return lambda name: concurrency(name, strict=True, lease_duration=60)


def main(pid, clients, seconds):
    with get_client(sync_client=True) as client:
        for name in generator.names_of(clients):
            client.upsert_global_concurrency_limit_by_name(name, 1)
    load = generator.measure(holder, None, [pid], clients, seconds=seconds, warm_up_seconds=seconds / 3)
    print(json.dumps(load))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
