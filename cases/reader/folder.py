"""Read every page of a folder or a checkout, and remember the result on disk."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from aclnn_cts.cases.plumbing.cache import cache_folder
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text
from aclnn_cts.cases.reader import corrections
from aclnn_cts.cases.reader.findings import Finding
from aclnn_cts.cases.specs.releases import release_number
from aclnn_cts.cases.specs.spec import Documents, Spec
from aclnn_cts.moved import former_names

MAX_PAGE = MEBIBYTE  # the longest page with its sample program has about a tenth of this
MAX_PAGES = 10_000
MAX_FILES = 300_000  # looked at in the search for pages; a checkout has about a tenth of this
KEPT_READINGS = 20
_SUFFIXES = (".md", ".markdown", ".txt")
_PASSED_OVER = ("build", "node_modules", "third_party")


class ReadPages(msgspec.Struct, frozen=True):
    documents: Documents
    findings: list[Finding]
    error_rows: dict[str, int]  # by entry point
    pages: int


def _walk(folder: Path) -> Iterator[Path]:
    seen = 0
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _PASSED_OVER]
        seen += len(files) + len(folders)
        if seen > MAX_FILES:
            raise InputError(f"{folder}: holds more than {MAX_FILES} files: name the folder of the pages themselves")
        yield from (Path(parent, name) for name in files if name.lower().endswith(_SUFFIXES) and name[0] != ".")


def _precedence(page: Path) -> tuple[bool, bool, str]:
    """Of two pages on one entry point, an experimental or a translated one comes last."""
    return "experimental" in page.parts, page.stem.endswith("_en") or "en" in page.parts, page.as_posix()


def find_pages(path: Path) -> list[Path]:
    """The files called aclnn*; where there is none, every text file."""
    if not path.is_dir():
        return [path]
    texts = [file for file in _walk(path) if not file.exists() or file.is_file()]
    pages = [file for file in texts if re.match(r"aclnn[A-Za-z]", file.name, re.I)] or texts
    if not pages:
        raise InputError(f"{path}: holds no pages (files that end in {', '.join(_SUFFIXES)})")
    if len(pages) > MAX_PAGES:
        raise InputError(f"{path}: holds more than the limit of {MAX_PAGES} pages")
    return sorted(pages, key=lambda page: _precedence(page.relative_to(path)))


def _tag(checkout: Path) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "-C", str(checkout), "describe", "--tags", "--exact-match"]
        return subprocess.run(command, capture_output=True, timeout=10, check=True).stdout.decode(errors="replace")
    return ""


def release_of(path: Path) -> str:
    """A checkout's tag, the release that ends the folder's name, or else that name. The version files lag behind."""
    folder = (path if path.is_dir() else path.parent).resolve()
    for name in (_tag(folder).strip() if (folder / ".git").exists() else "", folder.name):
        version = re.search(r"(?<![\d.])\d+\.\d.*", name)
        if version and release_number(version[0]):
            return version[0]
    return _as_text(folder.name if path.is_dir() else path.name)


def _as_text(name: str) -> str:
    """File names need not be valid text, but all that is stored must be."""
    return os.fsencode(name).decode(errors="replace")


def _notices(findings: list[Finding], error_rows: int) -> tuple[str, ...]:
    broken = [finding for finding in findings if finding.kind == "broken"]
    notices = [f"{f.file}: not read: {f.text}" for f in broken[:5]]
    notices += [f"{len(broken) - 5} more pages were not read"] * (len(broken) > 5)
    rows, others = (sum(finding.kind == kind for finding in findings) for kind in ("unread-error", "unread"))
    if rows or others:
        counts = f"{rows} of {error_rows} error conditions and {others} other sentences did not become rules"
        notices.append(f"{counts}; `aclnn-cts specs lint --unread` lists them")
    if slips := sum(finding.kind == "contradiction" for finding in findings):
        notices.append(f"the pages have gaps or contradictions ({slips}); `aclnn-cts specs lint` lists them")
    return tuple(notices)


def _read(texts: dict[str, str], findings: list[Finding], release: str, bundling: bool) -> ReadPages:
    from aclnn_cts.cases.reader.claims import read_page  # not needed when the cache answers

    specs: dict[str, Spec] = {}
    homes: dict[str, str] = {}
    error_rows: dict[str, int] = {}
    for name, text in texts.items():
        try:
            page = read_page(text, name, release, bundling)
        except Exception as error:  # whatever is wrong with one page, the others are still read
            findings.append(Finding(name, 1, "", "broken", f"the reader failed with {type(error).__name__}: {error}"))
            continue
        if not page.specs and not any(finding.kind == "broken" for finding in page.findings):
            findings.append(Finding(name, 1, "", "one-phase", "declares no aclnn...GetWorkspaceSize function"))
        new = {spec.api: spec for spec in page.specs if spec.api not in specs}
        for spec in page.specs:
            if spec.api not in new and not any(_precedence(Path(name))[:2]):
                findings.append(
                    Finding(name, 1, spec.api, "contradiction", f"{homes[spec.api]} describes it too, and is used")
                )
        findings += [
            finding for finding in page.findings if finding.api in new or (new and not finding.api) or not page.specs
        ]
        specs |= new
        homes |= dict.fromkeys(new, name)
        error_rows |= {api: page.error_rows[api] for api in new}
    specs = dict(sorted(specs.items()))
    documented = {api: " ".join(spec.supported) for api, spec in specs.items()}
    notices = _notices(findings, sum(error_rows.values()))
    return ReadPages(Documents(release, specs, documented, notices), sorted(findings), error_rows, len(texts))


def _cache_file(texts: dict[str, str], findings: list[Finding], release: str, bundling: bool) -> Path:
    cases = Path(__file__).parent.parent
    code = (path for folder in ("reader", "specs", "model") for path in sorted(cases.glob(f"{folder}/**/*.py")))
    sources = [*code, corrections.FILE, corrections.RESTATED]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    digest.update(repr((release, bundling, findings, texts)).encode())
    return cache_folder() / "pages" / f"{digest.hexdigest()}.json"


def _remember(file: Path, reading: ReadPages) -> None:
    """A cache that cannot be written only costs time."""
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, suffix=".part", delete=False) as part:
            part.write(msgspec.json.encode(reading))
        Path(part.name).replace(file)
        for old in sorted(file.parent.glob("*.json"), key=lambda path: path.stat().st_mtime)[:-KEPT_READINGS]:
            old.unlink()


def read_pages(path: Path, bundling: bool = False) -> ReadPages:
    """`path` is one page, a folder of pages or a checkout."""
    release = release_of(path)
    texts: dict[str, str] = {}
    findings: list[Finding] = []
    for page in find_pages(path):
        name = _as_text(page.relative_to(path).as_posix() if page != path else page.name)
        try:
            texts[name] = read_text(page, MAX_PAGE)
        except InputError as error:
            findings.append(Finding(name, 1, "", "broken", str(error).removeprefix(f"{page}: ")))
    file = _cache_file(texts, findings, release, bundling)
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=ReadPages)
    reading = _read(texts, findings, release, bundling)
    if not reading.documents.specs:
        first = min(reading.findings, key=lambda finding: (finding.kind != "broken", finding.kind != "one-phase"))
        where = f"{path}: no page could be read: {first.file}" if path.is_dir() else str(path)
        raise InputError(f"{where}: {first.text}")
    _remember(file, reading)
    return reading


__getattr__ = former_names(__name__)
