"""The conformance suite. The plugin makes an item of each entry point, product, dtype and backend."""

from collections.abc import Callable


def test_conforms(run_and_judge: Callable[[], None]) -> None:
    run_and_judge()
