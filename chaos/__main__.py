"""Exits 0 on a pass, 1 on a violation, and 2 if the campaign broke down or saw too little to judge."""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections import defaultdict
from pathlib import Path

from chaos import figures, plants
from chaos.campaign import Campaign
from chaos.journal import now

PASSED, VIOLATED, INCONCLUSIVE = range(3)
_SHOWN_OF_EACH_KIND = 5


def parse_options():
    parser = argparse.ArgumentParser("python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    parser.add_argument("--faults", type=int, default=40, help="at least so many (default: %(default)s)")
    parser.add_argument("--grants", type=int, default=500, help="at least so many (default: %(default)s)")
    parser.add_argument(
        "--seconds", type=int, default=900, help="start no round after this long (default: %(default)s)"
    )
    parser.add_argument("--plant", choices=plants.BUGS, help="a bug that the checker should catch")
    parser.add_argument("--keep", action="store_true", help="keep the records of a pass too")
    return parser.parse_args()


def show(violations):
    details = defaultdict(list)
    for violation in violations:
        details[violation.kind].append(violation.detail)
    for kind, found in details.items():
        for detail in found[:_SHOWN_OF_EACH_KIND]:
            print(f"VIOLATION {kind}: {detail}")
        if len(found) > _SHOWN_OF_EACH_KIND:
            print(f"and {len(found) - _SHOWN_OF_EACH_KIND} more of that kind")


def conduct(options, folder):
    began_at, campaign = now(), Campaign(folder, options.seed, options.plant)
    violations = campaign.run(options.faults, options.grants, options.seconds)
    records = campaign.reader.latest()
    print(f"\nSeed {options.seed}, {now() - began_at:.0f} s\n{figures.report(records)}\n")
    if violations:
        show(violations)
        return VIOLATED
    if lacking := figures.lacking(records, options.faults, options.grants):
        print(f"No violation, but time ran out before these were seen: {', '.join(lacking)}")
        return INCONCLUSIVE
    print("No violation.")
    return PASSED


def main():
    options = parse_options()
    # Unwind as for Ctrl-C, which ends every process that was started.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # Hundreds of processes start, and each would compile its imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    folder = Path(tempfile.mkdtemp(prefix="lockd-chaos-"))
    print(f"Seed {options.seed}, recording in {folder}", flush=True)
    try:
        verdict = conduct(options, folder)
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        verdict = INCONCLUSIVE
    if verdict == PASSED and not options.keep:
        shutil.rmtree(folder)
    else:
        print(f"The journal and the logs are in {folder}")
    return verdict


if __name__ == "__main__":
    sys.exit(main())
