import json
from datetime import UTC, datetime

import pytest

from lockd.engine.committer import maintenance
from lockd.rules.errors import Invalid
from lockd.rules.jobs import cron
from lockd.rules.jobs.applying import ApplyJobs
from lockd.rules.jobs.job_settings import SetJob
from lockd.rules.state.model import Job
from lockd.rules.state.settings import Settings
from lockd.store.write.writer import Writer

AMBIGUOUS = "0 2 */2 * 1"


def starts(typed, count=60):
    schedule, found = cron.checked_schedule(typed), [datetime(2027, 1, 1, tzinfo=UTC)]
    for _ in range(count):
        found.append(cron.next_start(schedule, None, found[-1]))
    return found[1:]


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("0 2 ? * MON-FRI", "0 2 * * 1-5"),
        ("0 2 15 * ?", "0 2 15 * *"),
        ("0 2 * * MON-SUN", "0 2 * * *"),
        ("0 2 * * fri-mon", "0 2 * * 0,1,5,6"),
        ("0 2 * * 6-0", "0 2 * * 0,6"),
        ("0 2 * * 7-2", "0 2 * * 0,1,2"),
        ("0 2 * * 5-7", "0 2 * * 0,5,6"),
        ("0 22-5 * * *", "0 0-5,22,23 * * *"),
        ("0 12,21-5/3 * * *", "0 0,3,12,21 * * *"),
        ("50-10/10 2 * * *", "0,10,50 2 * * *"),
        ("0 2 30-2 NOV-FEB *", "0 2 1,2,30,31 1,2,11,12 *"),
        ("0 2 * * 1-5; 0 2 * * SAT", "0 2 * * 1-6"),
        ("\r\n0 14 * * *\r\n  @daily\r\n", "0 0,14 * * *"),
        ("0 2 1-7 * +MON", "0 2 * * 1#1"),
    ],
)
def test_a_schedule_is_read_as_people_write_it(typed, plain):
    assert starts(typed) == starts(plain)


@pytest.mark.parametrize(
    "typed",
    ["0 25-5 * * *", "0 22-5/0 * * *", "0 2 * * FRI-X", "0 2 * * 9-1", "0 2 * * *; 0 2", ";", "0 2 * * +"],
)
def test_a_bad_line_is_named(typed):
    with pytest.raises(Invalid, match="the schedule '"):
        cron.checked_schedule(typed)


@pytest.mark.parametrize("line", [AMBIGUOUS, "0 2 1 * */2", "0 2 */2 * */2", "0 2 5,* * 1"])
def test_a_line_with_two_readings_is_refused_with_both(story, line):
    with pytest.raises(Invalid, match="is ambiguous") as refusal:
        story.ask(SetJob, name="a", schedule=f"@daily; {line}", within_seconds=60)
    both, either = (text for text in str(refusal.value).split("'") if text.startswith("0 2") and text != line)
    for advised in (both, either):
        story.ask(SetJob, name="a", schedule=advised, within_seconds=60)
    assert starts(line) in (starts(both), starts(either))
    assert starts(both) != starts(either)


@pytest.mark.parametrize("line", ["0 2 */2 * *", "0 2 */2 * ?", "0 2 * * */2", "0 2 1,15 * 1", "0 2 */1 * 1"])
def test_a_line_with_one_reading_is_taken(story, line):
    assert story.ask(SetJob, name="a", schedule=line, within_seconds=60).job.schedule == line


def test_a_stored_line_with_two_readings_works_on_and_can_be_set_again(story):
    stored = Job("a", "a", schedule=AMBIGUOUS, within_seconds=3600)
    with maintenance(Writer(story._database)) as tx:
        tx.save_job(stored)
    job = story.ask(SetJob, name="a", owner="ann", schedule=AMBIGUOUS).job
    # The first Monday with an odd date.
    assert job.deadline_at == datetime(2027, 1, 11, 3, tzinfo=UTC)
    document = json.dumps({"jobs": {"a": {"schedule": [AMBIGUOUS], "within": "1h"}}})
    assert ApplyJobs(request_id="r", document=document).compare(Settings([stored]), []).changes == []
    with pytest.raises(Invalid, match=r'jobs."a".*is ambiguous'):
        ApplyJobs(request_id="r", document=document).compare(Settings(), [])
