from tests.reports.conftest import browser, cli, viewer

__all__ = ["browser", "cli", "viewer"]
