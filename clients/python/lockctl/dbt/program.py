"""How to start the user's dbt so that it loads the plug-in."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PLUGIN_FOLDER = Path(__file__).with_name("plugin")


class DbtCommand(NamedTuple):
    command: list[str]
    variables: dict[str, str]


def with_plugin(dbt: str, folder: Path) -> DbtCommand:
    """The plug-in keeps its files in `folder`."""
    command, path = [dbt], [str(_PLUGIN_FOLDER), os.environ.get("PYTHONPATH")]
    if (script := shutil.which(dbt)) and (python := _isolated_python(script)):
        command, path = [python, script], path[:1]
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, path)), "LOCKCTL_DBT_FOLDER": str(folder)}
    return DbtCommand(command, variables)


def _isolated_python(script: str) -> str | None:
    """A script that starts Python with -E, as those of pipx do, would ignore the plug-in's path."""
    with suppress(OSError), Path(script).open("rb") as file:
        if found := re.fullmatch(rb"#!(\S*python[\d.]*) -E\s*", file.readline(4096)):
            return os.fsdecode(found[1])
    return None
