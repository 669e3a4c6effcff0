"""Files such as users give to lockd, at any size."""

import csv
from datetime import UTC, datetime, timedelta

from lockd.warehouse.status_table import COLUMNS

_ZONES = ("UTC", "Asia/Seoul", "Europe/Berlin", "America/New_York")
_IMPORTED_JOBS = 500
_REJECTION = "ORA-01400: cannot insert NULL into DW.SALES.CUSTOMER_KEY"


def _schedule(number):
    """Nearly every job has a schedule of its own, so that no cache flatters the figures."""
    return f"{number % 60} {number // 60 % 24} * * {number // 1440 % 7}"


def jobs_file(count):
    prefixes = (f'[prefixes."team{n}/"]\nowner = "Team {n}"\n' for n in range(min(count, 100)))
    jobs = (
        f'[jobs."team{n % 100}/job{n}"]\nschedule = "{_schedule(n)}"\nwithin = "4h"\n'
        f'timezone = "{_ZONES[n % 4]}"\nrunbook = "https://wiki.example.com/job{n}"\n'
        for n in range(count)
    )
    return "".join([*prefixes, *jobs])


def crontab(count):
    """Each script is run with ten different arguments, so their names have to be told apart."""
    return "".join(f"{_schedule(n)} /opt/etl/load{n // 10}.sh --region {n % 10}\n" for n in range(count))


def write_status_table(path, count):
    """Its runs start in 2020, a minute apart."""
    first = datetime(2020, 1, 1, tzinfo=UTC)
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(COLUMNS)
        for number in range(count):
            times = (f"{first + timedelta(minutes=number + more):%d-%b-%y %I.%M.%S %p}" for more in (0, 9))
            name, status = f"LP_{number % _IMPORTED_JOBS}", "D" if number % 20 else "E"
            rows.writerow([number, name, *times, status, "", f"BATCH - {number}", f"g{number}"])


def write_rejects(path, count):
    """Each row has 100 bytes and a quoted field, and one in a hundred spans two lines."""
    with path.open("w", newline="") as file:
        file.write("id,day,customer,amount,error\n")
        for number in range(count):
            gap = " " if number % 100 else "\n"
            file.write(f'{number:09},2026-12-31,"Miller,{gap}Ann",1200.50,{_REJECTION}\n')
