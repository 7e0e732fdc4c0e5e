"""The suite's command-line options."""

import argparse
import re
from collections.abc import Callable
from math import inf
from typing import Any, TypeVar

from aclnn_cts.cases.model.case import LEVELS
from aclnn_cts.cases.plumbing.errors import undecodable

_T = TypeVar("_T")
_TAKE_FILES = ("--cases", "--known", "--docs")
_SIZE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def _names(text: str) -> list[str]:
    names = [name.strip() for name in re.split("[,，\n]", _path(text) if text else "") if name.strip()]
    if not names:
        raise argparse.ArgumentTypeError("give at least one name")
    return names


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    if problem := undecodable([text]):
        raise argparse.ArgumentTypeError(problem)
    return text


def _checked(pattern: str, example: str, build: Callable[..., _T | None]) -> Callable[[str], _T]:
    def parse(text: str) -> _T:
        match = re.fullmatch(pattern, text.strip(), re.IGNORECASE)
        value = build(*match.groups()) if match else None
        if value is None:
            raise argparse.ArgumentTypeError(f"{text!r} is not {example}")
        return value

    return parse


_shard = _checked(
    r"(\d+)/(\d{1,4})", "I/N with I from 1 to N", lambda i, n: (int(i), int(n)) if 1 <= int(i) <= int(n) else None
)
_devices = _checked(r"(\d+(?:, *\d+)*)", "a list such as 0,1", lambda text: sorted({int(n) for n in text.split(",")}))
_size = _checked(
    r"(\d+\.?\d*) *([kmgt]?)(?:i?b)?", "a size such as 512M", lambda n, unit: int(float(n) * _SIZE_UNITS[unit.lower()])
)
_seconds = _checked(r"(\d*\.?\d+)", "a positive number of seconds", lambda n: float(n) if 0 < float(n) < inf else None)
_minutes = _checked(
    r"(\d*\.?\d+)",
    "a positive number of minutes, at most a day's",
    lambda n: float(n) if 0 < float(n) <= 1440 else None,
)
_seed = _checked(r"(\d{1,9})", "a whole number from 0 to 999999999", int)


class _Once(argparse.Action):
    """Names something to use, which a second one would make vanish."""

    def __call__(self, parser: object, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest, None) not in (None, value):
            hint = " For several sets of pages, name a folder that holds them, or links to them." * (flag == "--docs")
            first = getattr(namespace, self.dest)
            raise argparse.ArgumentError(self, f"it is given twice, as {first} and as {value}: give one.{hint}")
        setattr(namespace, self.dest, value)


class _Setting(argparse.Action):
    """The last one holds, so that a script's setting can be overridden. `overridden` gets a notice of it."""

    def __call__(self, parser: object, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest, None)) not in (None, value):
            notice = f"{flag} is given twice: {value} takes the place of {earlier}."
            namespace.overridden = [*getattr(namespace, "overridden", ()), notice]
        setattr(namespace, self.dest, value)


def _word(text: str) -> str:
    return text.strip().lower()


_ONCE: dict[str, Any] = {"action": _Once}
_SETTING: dict[str, Any] = {"action": _Setting}
_LIST: dict[str, Any] = {"action": "extend", "type": _names}
_FLAG: dict[str, Any] = {"action": "store_true"}
OPTIONS: dict[str, dict[str, Any]] = {
    "--backend": {
        **_LIST,
        "metavar": "A,B",
        "help": "numpy, torch, npu, torch_npu, standin or a plugin's (default: the first three, if installed)",
    },
    "--product": {**_LIST, "metavar": "A,B", "help": "910, 310p, 310b, a2, a3, 950 (default: the device's, else all)"},
    "--docs": {
        **_ONCE,
        "type": _path,
        "metavar": "X",
        "help": "baseline, a release such as 9.1.0, or a folder of pages (default: the device's)",
    },
    "--op": {**_LIST, "metavar": "GLOB", "help": "only these entry points; @FILE has one a line"},
    "--case": {**_LIST, "metavar": "GLOB", "help": "only the cases with these ids"},
    "--cases": {
        "type": _path,
        "action": "append",
        "metavar": "PATH",
        "help": "run a call file, ATK JSON, TTK table, profile, derived workload or a folder of files",
    },
    "--max-case-size": {
        **_SETTING,
        "type": _size,
        "metavar": "SIZE",
        "help": "the limit on cases from files or --case (default: 256M)",
    },
    "--level": {
        **_SETTING,
        "choices": LEVELS,
        "metavar": "LEVEL",
        "type": _word,
        "help": "smoke, standard (the default) or nightly",
    },
    "--explore": {
        **_SETTING,
        "type": _minutes,
        "metavar": "MINUTES",
        "help": "run random valid calls for so long instead",
    },
    "--time": {**_FLAG, "help": "also time a few calls of each entry point, or every call of --cases, for `diff`"},
    "--each-case": {**_FLAG, "help": "one pytest item per case, for -k, --lf and --pdb"},
    "--out": {**_ONCE, "type": _path, "metavar": "DIR", "help": "the run's folder (default: a new one under results/)"},
    "--precision": {
        **_SETTING,
        "type": _word,
        "metavar": "NAME",
        "help": "the accuracy standard for arithmetic (default: vendor)",
    },
    "--known": {"type": _path, "action": "append", "metavar": "FILE", "help": "your own known deviations"},
    "--no-known": {**_FLAG, "help": "gate on the documents alone"},
    "--no-rerun": {**_FLAG, "help": "do not run failures again in a fresh process"},
    "--hazardous": {
        **_FLAG,
        "help": "also run huge tensors, and on npu cases that may hang or fault a card or need over 1 GiB",
    },
    "--devices": {"action": "extend", "type": _devices, "metavar": "0,1", "help": "use only these of the visible NPUs"},
    "--include-unsupported": {**_FLAG, "help": "also run products that a page marks as not supported"},
    "--seed": {**_SETTING, "type": _seed, "metavar": "N", "help": "changes the random data and the order (default: 0)"},
    "--shard": {**_ONCE, "type": _shard, "metavar": "I/N", "help": "run one of N even parts; join them with `merge`"},
    "--resume": {**_ONCE, "type": _path, "metavar": "RUN", "help": "finish an interrupted run, by its own plan"},
    "--timeout-per-case": {
        **_SETTING,
        "type": _seconds,
        "metavar": "S",
        "help": "seconds before a device call counts as hung",
    },
    "--standin-fault": {**_ONCE, "type": _word, "metavar": "NAME", "help": "switch on one of the stand-in's faults"},
}


def attach_values(arguments: list[str]) -> list[str]:
    """Write `--docs PATH` as `--docs=PATH`: pytest takes a loose path for a test path, and xdist refuses to send it.

    Further paths, as a shell's glob leaves them after `--cases`, are given to the option too: pytest would find no test
    in them and say nothing.
    """
    joined: list[str] = []
    for argument in arguments:
        flag = joined[-1].partition("=")[0] if joined else ""
        awaits_value = joined and OPTIONS.get(joined[-1], _FLAG).get("action") != "store_true"
        if awaits_value and not argument.startswith("--"):
            joined[-1] += f"={argument}"
        elif flag in _TAKE_FILES and not re.search(r"^-|::|\.py$", argument):
            joined.append(f"{flag}={argument}")
        else:
            joined.append(argument)
    return joined
