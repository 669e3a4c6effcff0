"""The templates, and what every one of them may use."""

from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from lockd.rules.jobs.setting_values import is_web_address
from lockd.rules.leases.force_release import can_be_told_to_stop
from lockd.rules.text import wording
from lockd.web import charts, times
from lockd_shared import COUNTS, outstanding_view, steps_view, waits_view
from lockd_shared.names import fold


def link(path: str, **query: object) -> str:
    given = {field: value for field, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def _number(count: int | None) -> str:
    return "" if count is None else f"{count:,}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_templates = Environment(
    loader=PackageLoader("lockd.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(link=link, charts=charts, wording=wording, COUNTS=COUNTS)
_templates.globals.update(steps_view=steps_view, waits_view=waits_view)
_templates.filters.update(fold=fold)
_templates.tests.update(web_address=is_web_address, stoppable=can_be_told_to_stop)
_templates.filters.update(duration=times.duration, number=_number, counted=_counted)
_templates.filters.update(outstanding=outstanding_view.item, connection=outstanding_view.connection)
