"""The exit codes of lockctl and lockctl.sh. Scripts depend on them; docs/reference.md lists them."""

OK = 0
NO = 1
USAGE = 2
REJECTED = 65
UNREACHABLE = 69
ALREADY_DONE = 73
BUSY = 75
LOST = 76
NOT_PERMITTED = 77
CANNOT_START = 126

HELP = """Exit codes:
  2 bad usage or input    65 too many rejected rows    69 lockd unreachable
  73 already done         75 busy or paused            76 lease lost or not held
  77 not permitted"""
