#!/usr/bin/env python3
"""A probe: it tells lockd whether a run still has a session in the stand-in. See docs/how-to/probe.md.

A database such as PostgreSQL needs none. The supervisor watches its connections, or lockd logs in to it.
"""

import os

from driver import connect

with connect("probe") as execute:
    names = [name for name, _pid, _statement in execute("SHOW SESSIONS")]
print("running" if os.environ["LOCKD_APP_NAME"] in names else "ended")
