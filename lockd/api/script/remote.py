"""The programs that lockctl.sh is told to look for, and those that it has seen, as signs of remote work."""

from collections.abc import Iterable

from lockd_shared.remote import CLIENT, FILE_MOVERS, LAUNCHER, LAUNCHERS, WAREHOUSE_PROGRAMS

# How the script's note of such a program starts.
NOTE = "program "


def terms(remote: bool | None) -> dict[str, str]:
    programs = () if remote is False else (*LAUNCHERS, *WAREHOUSE_PROGRAMS)
    return {"remote_programs": " ".join(programs), "file_movers": " ".join(FILE_MOVERS)}


def signs(notes: Iterable[str]) -> list[dict[str, str]]:
    programs = dict.fromkeys(note.removeprefix(NOTE) for note in notes if note.startswith(NOTE))
    return [
        {"kind": CLIENT, "place": WAREHOUSE_PROGRAMS[each]}
        if each in WAREHOUSE_PROGRAMS
        else {"kind": LAUNCHER, "place": each}
        for each in programs
    ]
