"""Refusing an option that is given two values, of which click would keep the last in silence."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import click


class Verbs(click.Group):
    """A group that refuses such a repeat in all of its verbs, including those of groups inside it."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, verb, rest = super().resolve_command(ctx, args)
        if verb and not ctx.resilient_parsing:
            refuse_repeats(click.Context(verb, ctx, name), rest)
        return name, verb, rest


def refuse_repeats(context: click.Context, arguments: Sequence[str]) -> None:
    verb = context.command
    options = [each for each in verb.get_params(context) if isinstance(each, click.Option)]
    single = [each for each in options if not (each.multiple or each.is_flag or each.count)]
    # Parse the arguments once more, with copies of the options that collect every value.
    parser = click.Command(None, add_help_option=False).make_parser(context)
    for option in options:
        collecting = copy(option)
        collecting.multiple = option.multiple or option in single
        collecting.add_to_parser(parser, context)
    try:
        values, rest, _ = parser.parse_args(list(arguments))
    except click.UsageError:
        # The verb's own parser has the better message, or the help.
        return
    for option in single:
        if len(set(values.get(str(option.name), ()))) > 1:
            # The values are not repeated, since one may hold a password.
            raise click.UsageError(f"{option.opts[0]} takes one value, but was given different ones", context)
    if isinstance(verb, click.Group) and rest and (inner := verb.get_command(context, rest[0])):
        refuse_repeats(click.Context(inner, context, rest[0]), rest[1:])
