"""From the commands' own texts, since click lays out its help differently from release to release."""

from inspect import cleandoc

import click

from aclnn_cts.cli import cli
from aclnn_cts.pytest_plugin.options import OPTIONS
from tests.manual.reference.markdown import page, table


def _name(param):
    return param.metavar or param.name.upper() + "..." * (param.nargs < 0)


def _option(option):
    default = f" Default: {option.default}." if option.show_default is True else ""
    return f"`{option.opts[0]}{'' if option.is_flag else ' ' + _name(option)}`", (option.help or "") + default


def _sections(command, words):
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from _sections(command.get_command(None, name), [*words, name])
        return
    options = [_option(each) for each in command.params if isinstance(each, click.Option)]
    arguments = [_name(each) for each in command.params if isinstance(each, click.Argument)]
    yield f"## {' '.join(words[1:])}"
    yield f"`{' '.join([*words, *arguments])}`"
    yield cleandoc(command.help).replace("\b\n", "")
    if command.name == "run":
        options = [(f"`{flag} {each.get('metavar', '')}".strip() + "`", each["help"]) for flag, each in OPTIONS.items()]
    elif command.epilog:
        yield "```text\n" + command.epilog.replace("\b\n", "") + "\n```"
    if options:
        yield table(("Option", "Meaning"), options)


def text():
    return page("Commands", cleandoc(cli.help), *_sections(cli, ["aclnn-cts"]))
