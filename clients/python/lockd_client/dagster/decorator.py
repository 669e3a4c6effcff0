"""`guard`, which goes between Dagster's decorator and the function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

from dagster import DagsterInvariantViolationError, OpExecutionContext
from dagster._core.execution.context.invocation import BaseDirectExecutionContext

from lockd_client.blocks.base_lease import Options
from lockd_client.blocks.observed import worked_out
from lockd_client.blocks.template import Template
from lockd_client.dagster import already_done, direct_call, partitions, step
from lockd_client.dagster.resource import LockdResource

Function = Callable[..., Any]

_PARTITION = "partition_key"
_MARK = "_lockd_guarded"


def guard(name: str, *, resource: str = "lockd", **options: Any) -> Callable[[Function], Function]:
    """Hold a lease while an op or an asset runs and its outputs are stored. Put it directly under `@asset`.

    It takes the options of `Client.lease`, and `once=True` means once per partition. `{partition_key}`, or
    a parameter such as `{config.region}`, is filled into the name, `write`, `read`, `once` and `guid`.
    `resource` is the key of the LockdResource.
    """
    if not isinstance(name, str):
        raise TypeError('guard needs the name to hold, as in @guard("dw/nightly")')
    if is_once_per_partition := options.get("once") is True:
        del options["once"]
    given = cast("Options", options)
    template = Template(name, given)

    def decorate(function: Function) -> Function:
        if not inspect.isfunction(function):
            raise TypeError(
                f"@guard({name!r}) must go under @op, @asset or @multi_asset, on the function itself. "
                f"It was given {type(function).__name__}"
            )
        if hasattr(function, _MARK):
            raise TypeError(f"{function.__name__} has two guards. Give one of them write= or read= instead")
        signature = inspect.signature(function, eval_str=True)
        template.require_parameters(function.__name__, [*signature.parameters, _PARTITION])

        def filled(values: dict[str, Any], context: Any, first_argument: Any) -> tuple[str, Options]:
            given_context = context or first_argument
            if _PARTITION in template.fields and _PARTITION not in values:
                values[_PARTITION] = partitions.key(given_context, name)
            held, terms = template.filled(values)
            if is_once_per_partition and _PARTITION in signature.parameters:
                terms["once"] = str(values[_PARTITION])
            elif is_once_per_partition:
                terms.update(cast("Options", partitions.once_terms(given_context, name)))
            if context and terms.get("once"):
                already_done.require_all_assets(context, held)
            return held, terms

        @functools.wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            lockd = (
                keywords.get(resource) if resource in signature.parameters else keywords.pop(resource, None)
            )
            if not isinstance(lockd, LockdResource):
                raise TypeError(f"{function.__name__} is guarded, so {resource!r} must be a LockdResource")
            call = signature.bind(*arguments, **keywords)
            call.apply_defaults()
            context = _context_of_step(guarded)
            fill = functools.partial(filled, dict(call.arguments), context, next(iter(arguments), None))
            transport, held, terms = worked_out(lockd.get_client().transport, name, given, fill)
            work = functools.partial(function, *arguments, **keywords)
            if context is None:
                return direct_call.run(work, transport, held, terms)
            events = step.events(context, work, transport, held, terms)
            lockd._adopt(events)
            return events

        shown = _as_shown_to_dagster(function, signature, resource)
        guarded.__annotations__ = _annotations(shown)
        vars(guarded).update({"__signature__": shown, _MARK: True})
        return guarded

    return decorate


def _as_shown_to_dagster(
    function: Function, signature: inspect.Signature, resource: str
) -> inspect.Signature:
    """With the resource as a parameter, Dagster refuses definitions that lack it."""
    parameters = [
        each.replace(annotation=LockdResource)
        if each.name == resource and each.annotation is each.empty
        else each
        for each in signature.parameters.values()
    ]
    if resource not in signature.parameters:
        parameters.append(
            inspect.Parameter(resource, inspect.Parameter.KEYWORD_ONLY, annotation=LockdResource)
        )
    # The wrapper is a plain function, whose annotation Dagster would take for the type of an output.
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    returns = signature.empty if yields else signature.return_annotation
    return inspect.Signature(sorted(parameters, key=lambda each: each.kind), return_annotation=returns)


def _annotations(signature: inspect.Signature) -> dict[str, Any]:
    found = {each.name: each.annotation for each in signature.parameters.values()}
    found["return"] = signature.return_annotation
    return {name: annotation for name, annotation in found.items() if annotation is not signature.empty}


def _context_of_step(guarded: Function) -> OpExecutionContext | None:
    """Return None unless an executor has called it, as the body of a step."""
    try:
        context = OpExecutionContext.get()
    except DagsterInvariantViolationError:
        return None
    if isinstance(context, BaseDirectExecutionContext):
        return None
    body: Any = getattr(context.op_def.compute_fn, "decorated_fn", None)
    if body is guarded:
        return context
    if inspect.unwrap(body, stop=lambda each: each is guarded) is guarded:
        # It would be handed Dagster's events in place of the result, before any work was done.
        raise TypeError(
            f"put @guard directly under @op or @asset, above {guarded.__name__}'s other decorators"
        )
    return None
