"""A writer keeps the baselines that it has seen. It must never decide by one that is out of date."""

from contextlib import closing

import pytest

from lockd.rules.leases.holder import Complete
from lockd.store.database import Database, parse_url
from tests.harness.service import Service


@pytest.mark.parametrize("replicas", [(0, 0, 0), (0, 1, 0), (0, 1, 1)], ids=str)
def test_a_start_knows_every_earlier_success_whichever_replica_recorded_it(new_migrated_file, replicas):
    with closing(Database.open(parse_url(new_migrated_file()))) as database:
        service = Service(database)
        for replica, seconds in zip(replicas, (10, 20, 60), strict=True):
            run = service.send(service.acquire("a"), replica=replica)[0].run
            service.seconds += seconds
            service.send(service.as_holder(Complete, run), replica=replica)
        assert service.start("a").expected_seconds == 20
