"""The `aclnn-cts` command."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

import click

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError, undecodable

INTERRUPTED = 2
# Each command's module is imported only when it is used.
_MODULES = {
    **{name: name for name in ("run", "explain", "doctor", "selfcheck", "specs", "repro", "accept")},
    **dict.fromkeys(("report", "export", "diff", "history", "merge", "nightly"), "reports"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"aclnn_cts.commands.{_MODULES[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="aclnn-cts")
def cli() -> None:
    """Does this CANN release, on this product, do what its documents say?

    Exit status: 0 passed, 1 failed, 2 interrupted, 3 broken environment, 4 wrong usage or input.
    """


def _status(arguments: list[str] | None) -> int:
    try:
        if problem := undecodable([*(sys.argv[1:] if arguments is None else arguments), str(Path.cwd())]):
            raise InputError(problem)
        status = cli.main(arguments, "aclnn-cts", standalone_mode=False)
        sys.stdout.flush()
    except (InputError, EnvironmentProblem) as error:
        click.echo(f"aclnn-cts: {error}", err=True)
        return error.exit_status
    except click.ClickException as error:
        error.show()
        return InputError.exit_status
    except click.Abort:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Keep the flush at exit from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        click.echo(f"aclnn-cts: {error}", err=True)
        return EnvironmentProblem.exit_status
    return status if isinstance(status, int) else 0


def main(arguments: list[str] | None = None) -> None:
    status = _status(arguments)
    gc.freeze()  # spares the interpreter a last walk over all of torch
    sys.exit(status)
