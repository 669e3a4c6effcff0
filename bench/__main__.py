"""python -m bench [PART...]"""

import os
import sys

from bench import basics, cycles, history, pressure

PARTS = {"basics": basics, "cycles": cycles, "history": history, "pressure": pressure}

if __name__ == "__main__":
    # An installed lockctl does not compile itself at every start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name in sys.argv[1:] or PARTS:
        print(f"{name}: {PARTS[name].__doc__}", flush=True)
        PARTS[name].main()
