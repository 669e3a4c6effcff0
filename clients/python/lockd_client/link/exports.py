"""What a job's environment says of its run, and of lockd."""

import os
import re
from collections.abc import Mapping

from lockd_client.link.enclosing import inherited_tokens
from lockd_client.link.endpoints import Endpoint
from lockd_shared.names import app_name


def of_run(variables: Mapping[str, str], token: int, **run: object) -> dict[str, str]:
    outer = " ".join(str(each) for each in inherited_tokens() if each != token)
    run |= {"TOKEN": token, "APP_NAME": app_name(token), "OUTER_TOKENS": outer or None}
    known = {f"LOCKD_{name}": str(value) for name, value in run.items() if value is not None}
    # Keep a PGAPPNAME that the user chose, but replace one that an enclosing run has set.
    if os.environ.get("PGAPPNAME", "") in ("", os.environ.get("LOCKD_APP_NAME")):
        known["PGAPPNAME"] = app_name(token)
    return known | {f"LOCKD_VAR_{name}": value for name, value in variables.items()}


def of_observed_run(variables: Mapping[str, str], token: int, **run: object) -> dict[str, str]:
    """An observed run does not rename database sessions, which may belong to a guarded run around it."""
    known = of_run(variables, token, **run, OBSERVED=token)
    known.pop("PGAPPNAME", None)
    return known | {"LOCKD_APP_NAME": os.environ.get("LOCKD_APP_NAME") or app_name(token)}


def lockd_ports(endpoints: list[Endpoint]) -> list[int]:
    """Return lockd's own ports, which the job may connect to for a report or a table's name."""
    http_ports = re.findall(r":(\d{1,5})\b", os.environ.get("LOCKD_URL") or ":7421")
    return [*(endpoint.port for endpoint in endpoints), *map(int, http_ports)]
