"""The holder's clock."""

import time

# Linux's monotonic clock stands still during suspend, while the server's runs on.
_CLOCK: int | None = getattr(time, "CLOCK_BOOTTIME", None)


def now() -> float:
    return time.monotonic() if _CLOCK is None else time.clock_gettime(_CLOCK)
