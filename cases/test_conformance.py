"""The conformance suite. The plugin parametrises `item` from the documents and provides `conform`."""

from collections.abc import Callable


def test_conforms(item: object, conform: Callable[[object], None]) -> None:
    conform(item)
