"""`released_names.json` lists the public names of every module of commit 6a0ce69."""

import json
from importlib import import_module
from pathlib import Path

RELEASED = json.loads(Path(__file__).with_name("released_names.json").read_text())


def test_every_released_name_imports_from_where_it_was():
    modules = {module: import_module(module) for module in RELEASED}
    names = [(module, name) for module, names in RELEASED.items() for name in names.split()]
    assert len(names) > 500
    assert [f"{module}.{name}" for module, name in names if not hasattr(modules[module], name)] == []
