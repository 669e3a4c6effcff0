#!/usr/bin/env python3
"""`load.py DAY` loads that day's sales, unless they are there already."""

import os
import sys

from driver import connect

day = sys.argv[1]
# Under `lockctl run`, the session takes the run's name, by which the probe finds it.
with connect(os.environ.get("LOCKD_APP_NAME", "load")) as execute:
    if execute("SELECT 1 FROM sales WHERE day = ? LIMIT 1", day):
        print(f"load.py: {day} is already loaded")
    else:
        print(f"load.py: {day} is not there, so loading it", flush=True)
        execute("INSERT INTO sales SELECT * FROM new_sales WHERE day = ?", day)
