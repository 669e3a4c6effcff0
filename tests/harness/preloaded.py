"""Imported only by the process that `forked` copies, to do once what every start of `lockd` would."""

import gc
import importlib
import io
import sys
from contextlib import redirect_stdout, suppress

import apprise

from lockd.__main__ import main

# Through `main`, which has settings to make before gRPC is imported.
sys.argv = ["lockd", "--version"]
with suppress(SystemExit), redirect_stdout(io.StringIO()):
    main()
importlib.import_module("lockd.server")
# Its first URL loads all its plug-ins.
apprise.Apprise.instantiate("json://127.0.0.1")
gc.freeze()
