"""A lease around each call of a function, on names that take the call's arguments."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from lockd_client.blocks.base_lease import Options
from lockd_client.blocks.lease import Lease
from lockd_client.blocks.observed import new_async_lease, new_lease, worked_out
from lockd_client.blocks.template import Template
from lockd_client.link.transport import Transport

Function = TypeVar("Function", bound=Callable[..., Any])


def guard(transport: Transport, name: str, options: Options) -> Callable[[Function], Function]:
    template = Template(name, options)

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        template.require_parameters(getattr(function, "__name__", str(function)), signature.parameters)

        def filled(arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> tuple[Transport, str, Options]:
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            return worked_out(transport, name, options, lambda: template.filled(bound.arguments))

        @functools.wraps(function)
        async def guarded_coroutine(*arguments: Any, **keywords: Any) -> Any:
            async with new_async_lease(*filled(arguments, keywords)):
                return await function(*arguments, **keywords)

        @functools.wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            return new_lease(*filled(arguments, keywords))(function)(*arguments, **keywords)

        if inspect.iscoroutinefunction(function):
            return cast("Function", guarded_coroutine)
        # This refuses a generator now, and not at its first call.
        Lease(transport, name, options)(function)
        return cast("Function", guarded)

    return decorate
