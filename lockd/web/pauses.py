"""Pausing and resuming. Each is confirmed first, and changes only the pause that the admin was shown."""

from aiohttp import web

from lockd.api.methods import CallFailed
from lockd.rules.errors import Invalid
from lockd.rules.history.status import Status
from lockd.rules.leases.pauses import Resume
from lockd.rules.state.model import Scope
from lockd.rules.text import identifiers, notes, wording
from lockd.store.read import names, overview
from lockd.web.page_request import PageRequest, redirect
from lockd.web.rendering import link
from lockd_shared.durations import parse_duration


async def confirm_pause(visit: PageRequest) -> web.Response:
    form = {"name": visit.text("name"), "prefix": visit.text("prefix")}
    return await visit.confirmation("pause.html", form)


async def pause(visit: PageRequest) -> web.Response:
    form = await visit.form()
    name, prefix = form.get("name", ""), bool(form.get("prefix"))
    try:
        seconds = _seconds(form.get("for", ""))
        await visit.act("Pause", form, name=name, prefix=prefix, for_seconds=seconds, only_if_new=True)
    except (CallFailed, Invalid) as error:
        return await visit.confirmation("pause.html", form, error)
    return redirect(link("/paused", name=name.strip(), prefix=prefix and "yes"))


async def show(visit: PageRequest) -> web.Response:
    """A pause stops only new runs, so its admin needs to see those that go on."""
    name, key = identifiers.identifier("name", visit.text("name"))
    is_prefix = bool(visit.text("prefix"))
    status = Status(prefix=name) if is_prefix else Status(name=name)
    status.admit(visit.access)
    visit.access.require_name(key)
    await visit.go_live()
    return await visit.page(
        "paused.html",
        scope=wording.scope(name, is_prefix),
        pause=await visit.read(overview.pause, Scope(key, is_prefix)),
        live=await visit.read(overview.live, status),
        is_known=await visit.read(names.is_known_scope, key, is_prefix),
    )


async def confirm_resume(
    visit: PageRequest, form: dict[str, str] | None = None, error: Exception | None = None
) -> web.Response:
    wanted = Resume(request_id="-", name=visit.text("name"), prefix=bool(visit.text("prefix")))
    wanted.admit(visit.access)
    found = await visit.read(overview.pause, Scope(wanted.name_key, wanted.prefix))
    if not found:
        message = "There is no such pause any more."
        return await visit.page("error.html", 412, heading="Nothing changed", message=message, retries=False)
    return await visit.confirmation("resume.html", form or {}, error, pause=found)


async def resume(visit: PageRequest) -> web.Response:
    form = await visit.form()
    name, prefix = visit.text("name"), bool(visit.text("prefix"))
    try:
        notes.reason(form.get("reason", ""))
        await visit.act("Resume", form, name=name, prefix=prefix, shown=form.get("shown", ""))
    except (CallFailed, Invalid) as error:
        return await confirm_resume(visit, form, error)
    return redirect("/" if prefix else link("/job", name=name))


def _seconds(typed: str) -> float | None:
    if typed.strip().isdecimal():
        # It would be seconds, and the pause over before its admin had begun.
        raise Invalid(f"give the time with its unit, such as {typed.strip()}h or {typed.strip()}m")
    try:
        return parse_duration(typed) if typed.strip() else None
    except ValueError as error:
        raise Invalid(str(error)) from None
