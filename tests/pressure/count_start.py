"""`count_start.py FILE ARGUMENT...` runs lockctl, and writes to FILE what that took.

With no ARGUMENT, it loads the watchdog instead. What that does afterwards depends on the clock.

The standard library's own work is left out, since it differs from one Python to the next, and with the cache
of bytecode. So is the thread that holds the connection, whose turns depend on how the bytes arrive.
"""

import builtins
import json
import sys
import threading

OURS = ("lockctl", "lockd_client", "lockd_proto", "lockd_shared")
lines = 0
named = set()
plain_import = builtins.__import__


def package(module):
    return module.partition(".")[0]


def noting_import(name, globals=None, locals=None, fromlist=(), level=0):
    if package((globals or {}).get("__name__", "")) in OURS:
        named.add(package(name))
    return plain_import(name, globals, locals, fromlist, level)


def on_call(frame, _event, _argument):
    # A dataclass's methods have their module's globals, but Python wrote them.
    is_ours = package(frame.f_globals.get("__name__", "")) in OURS
    return on_line if is_ours and frame.f_code.co_filename.endswith(".py") else None


def on_line(_frame, event, _argument):
    global lines
    lines += event == "line"
    return on_line


file, *sys.argv[1:] = sys.argv[1:]
at_first = set(sys.modules)
builtins.__import__ = noting_import
threading.settrace(on_call)
sys.settrace(on_call)
try:
    if sys.argv[1:]:
        from lockctl.__main__ import main

        main()
    else:
        import lockctl.supervise.watchdog  # noqa: F401
finally:
    loaded = sorted(sys.modules.keys() - at_first)
    outside = [each for each in loaded if package(each) not in sys.stdlib_module_names and each[0] != "_"]
    counts = {
        "our lines": lines,
        "our modules": sum(package(each) in OURS for each in outside),
        "libraries' modules": sum(package(each) not in OURS for each in outside),
        "standard modules that we name": len(named & sys.stdlib_module_names),
    }
    with open(file, "w") as output:  # noqa: PTH123
        json.dump({"counts": counts, "loaded": loaded}, output)
