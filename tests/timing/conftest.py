from tests.reports.conftest import cli

__all__ = ["cli"]
