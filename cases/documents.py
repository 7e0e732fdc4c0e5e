"""Find the documents that `--docs` names."""

from functools import cache
from pathlib import Path

from aclnn_cts.cases import specfile
from aclnn_cts.cases.errors import InputError
from aclnn_cts.cases.spec import Documents

BUNDLED = Path(__file__).parent / "specs"


@cache
def load_documents(docs: str) -> Documents:
    """`baseline`, a bundled release or a folder of pages."""
    path = BUNDLED / f"{docs}.json"
    if not path.is_file():
        raise InputError(f"no documents called {docs!r}")
    return specfile.load(path.read_bytes(), str(path))
