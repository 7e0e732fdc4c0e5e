"""`aclnn-cts run`."""

import click

from aclnn_cts.pytest_plugin.options import OPTIONS


def _option_table() -> str:
    rows = {f"{flag} {settings.get('metavar', '')}": settings["help"] for flag, settings in OPTIONS.items()}
    return "\b\n" + "\n".join(f"{usage:24}{text}" for usage, text in rows.items())


@click.command(context_settings={"ignore_unknown_options": True}, epilog=_option_table(), options_metavar="")
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def run(options: tuple[str, ...]) -> int:
    """Run the conformance suite. pytest's own options, such as -n auto, -k and -x, work too."""
    from aclnn_cts.pytest_plugin.launch import run_suite

    return run_suite(options)
