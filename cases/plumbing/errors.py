"""The two ways in which a command stops with a message instead of a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A file or an option is wrong. The message names the cause."""

    exit_status = 4


class EnvironmentProblem(Exception):
    """The machine cannot run what was asked. The message says how to mend it."""

    exit_status = 3


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name; empty when nothing is close."""
    by_case = {choice.lower(): choice for choice in choices}
    typed = word[:100].lower()
    # difflib takes two swapped letters for two faults.
    close = sorted(difflib.get_close_matches(typed, by_case, n=6), key=lambda name: sorted(name) != sorted(typed))[:3]
    return f" Did you mean {' or '.join(by_case[name] for name in close)}?" if close else ""


def undecodable(arguments: Iterable[str]) -> str:
    """A message about the first argument whose bytes are no text in this locale; runs and reports hold only text."""
    broken = next((each for each in arguments if any("\udc80" <= letter <= "\udcff" for letter in each)), None)
    return "" if broken is None else f"{broken!a} is not text in this locale: rename it, or set PYTHONUTF8=1"
