"""Refuse an option that is given twice, of which click would keep the last in silence."""

from collections import Counter

import click


def refuse_repeats(command: click.Command, arguments: list[str]) -> None:
    context = click.Context(command, resilient_parsing=True, **command.context_settings)
    _, rest, given = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(given).items():
        if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise click.UsageError(f"{option.opts[0]} is given {count} times, and takes one value")
    if isinstance(command, click.Group) and rest and rest[0] in command.commands:
        refuse_repeats(command.commands[rest[0]], rest[1:])
