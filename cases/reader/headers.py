"""Hold the pages' prototypes against the headers of an installed CANN."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from aclnn_cts.cases.model.parameters import base_type
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text
from aclnn_cts.cases.reader import prototypes
from aclnn_cts.cases.reader.findings import Finding
from aclnn_cts.cases.specs.spec import Documents

MAX_HEADER = 4 * MEBIBYTE
# Relative to ASCEND_HOME_PATH; `include` is usually a link into the folder of the architecture.
HEADER_FOLDERS = ("include/aclnnop", "*-linux/include/aclnnop", "opp/include/aclnnop", "opp/vendors/*/op_api/include")
Declared = dict[str, tuple[Path, prototypes.Prototype]]


def declared(home: Path) -> Declared:
    """`home` is a CANN installation, or any folder with aclnn*.h files in it."""
    folders = [folder for pattern in HEADER_FOLDERS for folder in sorted(home.glob(pattern))] or [home]
    found: Declared = {}
    for header in (header for folder in folders for header in sorted(folder.rglob("aclnn*.h"))):
        with suppress(InputError):  # its entry points are then reported as undeclared
            for prototype in prototypes.find(read_text(header, MAX_HEADER)):
                found.setdefault(prototype.api, (header, prototype))
    return found


def disagreements(documents: Documents, headers: Declared) -> Iterator[Finding]:
    """Names and `const` may differ: neither changes a call."""
    for api, spec in documents.specs.items():
        if api not in headers:
            continue
        header, prototype = headers[api]
        ours = [base_type(param.ctype) for param in spec.params]
        theirs = [base_type(argument.ctype) for argument in prototype.arguments]
        if ours != theirs:
            text = f"the header declares ({', '.join(theirs)}), the page ({', '.join(ours)})"
            yield Finding(str(header), prototype.line + 1, api, "contradiction", text)
