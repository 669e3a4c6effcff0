"""What a caller supplies, and its run keeps as it is."""

from dataclasses import dataclass, field, fields


@dataclass(kw_only=True)
class Given:
    """`Acquire` and `Run` both inherit these, and the run's columns follow from them.

    docs/design.md has the steps for adding one.
    """

    params: dict[str, str] = field(default_factory=dict)
    user: str = ""
    host: str = ""
    pid: int | None = None
    max_errors: int | None = None
    attended: bool = False


GIVEN = tuple(each.name for each in fields(Given))
# Each is masked and cut on its way in, and counts towards its run's size.
GIVEN_TEXTS = tuple(each.name for each in fields(Given) if each.type in (str, str | None))
