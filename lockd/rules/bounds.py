"""The stated limits and the fixed times of the protocol. docs/reference.md lists them for users."""

from lockd.rules.errors import Invalid

NAME_CHARACTERS = 255
NOTE_CHARACTERS = 1000
PARAMS = 500
PARAM_VALUE_CHARACTERS = 2000
WAITERS_PER_NAME = 10_000
HOLDERS_PER_NAME = 10_000
OTHER_NAMES = 5000
# All together, so that a run of many names still fits in a reply.
OTHER_NAMES_CHARACTERS = 1000 * NAME_CHARACTERS
PAGE_SIZE = 1000
COUNT = 2**53 - 1
ERROR_LOG_BYTES = 64 * 1024
SHORT_ERROR_LOG_BYTES = 4 * 1024
RUN_ERROR_LOG_BYTES = 1 << 20
COUNTED_LOGS = 200
VARS = 100
VAR_CHARACTERS = 10_000
TABLE_NAME_CHARACTERS = 1024
ATTEMPTS = 1_000_000
CONNECTIONS = 1000
# How many database servers are remembered for a name, and are told apart when connections are summed up.
SERVERS = 20
SUPERVISORS = 500
PROGRAMS = 20
REMOTE_SIGNS = 20
PROGRAM_CHARACTERS = 100
# Past this, each supervisor's first program stands for its others.
PROGRAMS_OF_A_RUN = 200
ENCLOSING_RUNS = 100
ADDRESS_CHARACTERS = 120
PAUSES = 10_000
RECEIVERS_PER_JOB = 20
JOBS_PER_FILE = 20_000
# The changes of one file share a transaction, which must not hold up a heartbeat for as much as a second.
CHANGES_PER_APPLY = 11_000
PREFIX_DEFAULTS = 1000
JOBS_IN_METRICS = 2000
# Beyond these, a longer list tells a person nothing more and only slows the server.
BLOCKERS_NAMED = 25
HOLDERS_LISTED = 500
WAITS_KEPT = 20
OVERLAPS_PER_START = 1000
LARGE_RUN_BYTES = 8 << 10
# The memory that one owner's large runs may take.
OWN_BULK_BYTES = 32 << 20
# Once the large runs of all owners take this much, each owner is held to the smaller limit below.
BULK_BYTES = 64 << 20
ASSURED_BULK_BYTES = 4 << 20
# Leaves room within the 4 MiB that a stock gRPC client takes.
PAGE_BYTES = 3 << 20
# What one kind of work may add to a transaction, in the ledger's units.
SHARE_OF_WORK = 1200

SHORTEST_TTL_SECONDS = 1
LONGEST_TTL_SECONDS = 30 * 86400
LONGEST_WAIT_SECONDS = 30 * 86400
LONGEST_PERIOD_SECONDS = 400 * 86400
LONGEST_AGE_SECONDS = 100 * 365 * 86400
SUPERVISED_TTL_SECONDS = 120.0
UNSUPERVISED_TTL_SECONDS = 12 * 3600.0

OVERRUN_FLOOR_SECONDS = 60.0
FAILOVER_SKIP = 1_000_000
RESTORE_SKIP = 100_000_000
OFFER_SECONDS = 5.0
WAITER_SILENCE_SECONDS = 60.0
LONGEST_POLL_SECONDS = 30.0
# A run that has been settling for this long is stale, so that somebody is told.
SETTLING_PATIENCE_SECONDS = 60.0
# A success that settles for less than this raises no alert.
BRIEF_SETTLING_SECONDS = 5.0
# Nobody is watching after this much silence, or after a TTL if that is less.
SUPERVISOR_SILENCE_SECONDS = 120.0
# How long a run that expires under `release` waits for lockd to end its sessions. It is then freed without
# proof.
RELEASE_SETTLING_SECONDS = 10.0
# How long a request that will not queue still waits for sessions that lockd is ending.
SETTLING_GRACE_SECONDS = 2.0

# The most that one transaction can add to the lease clock, so an outage costs no more than this.
CLOCK_STEP_SECONDS = 0.5


def require_between(what: str, value: float | None, low: float, high: float, unit: str = "") -> None:
    # Written so that NaN fails too.
    if value is not None and not low <= value <= high:
        raise Invalid(f"{what} must be between {low:,} and {high:,}{unit}, not {value:,.15g}")
