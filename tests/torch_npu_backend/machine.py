"""Machines with the look-alike installed."""

import os
from pathlib import Path

from tests.device.toolkit import bare_environ, write

LOOKALIKE = Path(__file__).parent / "lookalike"


def with_lookalike(misbehaviours="", environ=None, **switches):
    environ = bare_environ() if environ is None else environ
    path = os.pathsep.join(filter(None, (str(LOOKALIKE), environ.get("PYTHONPATH"))))
    own = {f"LOOKALIKE_{name.upper()}": str(value) for name, value in switches.items()}
    return environ | own | {"PYTHONPATH": path, "LOOKALIKE": misbehaviours}


def install_metadata(folder, name, version, entry_points=""):
    write(folder / f"{name}-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    write(folder / f"{name}-{version}.dist-info/entry_points.txt", entry_points)
