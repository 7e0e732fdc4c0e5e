"""The `aclnn-cts` command."""

import gc
import os
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO, cast

import click

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError, undecodable
from aclnn_cts.cases.plumbing.signals import INTERRUPTED
from aclnn_cts.commands.repeats import refuse_repeats
from aclnn_cts.reports.text import json_safe

__all__ = ["INTERRUPTED", "cli", "main"]

# Each command's module is imported only when it is used.
_MODULES = {
    **{name: name for name in ("run", "workload", "explain", "doctor", "selfcheck", "specs", "repro", "accept")},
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

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            refuse_repeats(command, rest)
        return name, command, rest


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="aclnn-cts")
def cli() -> None:
    """Does this CANN release, on this product, do what its documents say?

    Exit status: 0 passed, 1 failed, 2 interrupted, 3 broken environment, 4 wrong usage or input.
    """


class _Stream:
    """Standard output or error, on which no text is a terminal's command and no failure changes a verdict."""

    encoding = "utf-8"  # whatever the real one is: click writes past a stream that it finds too narrow

    def __init__(self, stream: TextIO, plain: bool) -> None:
        self._stream, self._plain = stream, plain

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def isatty(self) -> bool:
        return not self._plain and self._stream.isatty()

    def _attempt(self, action: Any, *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            # What is left goes nowhere, so that the flush at exit does not fail too.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if not isinstance(error, BrokenPipeError):  # a reader such as `head` has all it wants
                raise

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError("this is a text stream")  # click tells them apart by this
        shown, encoding = json_safe(text) if self._plain else text, self._stream.encoding or "utf-8"
        if shown:  # click probes with empty text, and would swallow a failure
            self._attempt(self._stream.write, shown.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)


def _is_plain(arguments: list[str]) -> bool:
    """pytest keeps its colours, unless it might print a control character from what it was given."""
    given = "".join([*arguments, os.environ.get("PYTEST_ADDOPTS", "")])
    with suppress(OSError):
        given += str(Path.cwd())
    return arguments[:1] != ["run"] or json_safe(given) != given


def _complain(error: object, status: int) -> int:
    with suppress(OSError):
        click.echo(json_safe(f"aclnn-cts: {error}"), err=True)
    return status


def _status(arguments: list[str]) -> int:
    try:
        if problem := undecodable([*arguments, str(Path.cwd())]):
            raise InputError(problem)
        status = cli.main(arguments, "aclnn-cts", standalone_mode=False)
        sys.stdout.flush()
    except (InputError, EnvironmentProblem) as error:
        return _complain(error, error.exit_status)
    except click.ClickException as error:
        error.show()
        return InputError.exit_status
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except OSError as error:
        return _complain(error, EnvironmentProblem.exit_status)
    except MemoryError:
        return _complain("out of memory", EnvironmentProblem.exit_status)
    return status if isinstance(status, int) else 0


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # A stream that the shell closed is None.
    with Path(os.devnull).open("w") as nowhere:
        out, err = (cast(TextIO, _Stream(each or nowhere, _is_plain(arguments))) for each in (sys.stdout, sys.stderr))
        with redirect_stdout(out), redirect_stderr(err):
            status = _status(arguments)
    gc.freeze()  # spares the interpreter a last walk over all of torch
    sys.exit(status)
