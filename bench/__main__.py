"""python -m bench [PART...]"""

import sys

from bench import basics

PARTS = {"basics": basics}

for name in sys.argv[1:] or PARTS:
    print(f"{name}: {PARTS[name].__doc__}", flush=True)
    PARTS[name].main()
