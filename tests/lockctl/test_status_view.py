"""The table of missed jobs in `status`."""

from types import SimpleNamespace

from lockd_shared import status_view


def test_one_heading_fits_a_schedule_and_an_interval():
    missed = [
        SimpleNamespace(name="a", schedule="0 2 * * *", expect_every_seconds=None, last_success_at=None),
        SimpleNamespace(name="b", schedule=None, expect_every_seconds=7200, last_success_at=None),
    ]
    found = SimpleNamespace(runs=[], rivals=[], waiters=[], pauses=[], missed=missed)
    heading, scheduled, expected = status_view.as_text(found).splitlines()[-3:]
    assert heading.index("SCHEDULE") == scheduled.index("0 2 * * *") == expected.index("every 2h")
