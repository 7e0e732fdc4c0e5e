"""Read every page of a folder or a checkout, and remember the result on disk."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from aclnn_cts.cases.plumbing.cache import cache_folder
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.folders import MAX_FILES as MAX_FILES
from aclnn_cts.cases.plumbing.folders import listing, some_of
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, decode, read_bytes
from aclnn_cts.cases.reader import corrections
from aclnn_cts.cases.reader.findings import Finding
from aclnn_cts.cases.specs.releases import release_number
from aclnn_cts.cases.specs.spec import Documents, Spec
from aclnn_cts.moved import former_names

MAX_PAGE = MEBIBYTE  # the longest page with its sample program has about a tenth of this
MAX_PAGES = 10_000
KEPT_READINGS = 20
FOLDERS_BESIDE = {"9.1.0": ("cv",)}  # the pages of ops-cv were saved for this release alone
_SUFFIXES = (".md", ".markdown", ".txt")
_OTHER_DOCUMENTS = ("", ".html", ".htm", ".mhtml", ".pdf", ".doc", ".docx", ".rst")
_DECLARED = re.compile(rb"aclnnStatus\s+(aclnn\w+)GetWorkspaceSize")
_PASSED_OVER = ("build", "node_modules", "third_party")


class ReadPages(msgspec.Struct, frozen=True):
    documents: Documents
    findings: list[Finding]
    error_rows: dict[str, int]  # by entry point
    pages: int


def _precedence(page: Path) -> tuple[bool, bool, str]:
    """Of two pages on one entry point, an experimental or a translated one comes last."""
    return "experimental" in page.parts, page.stem.endswith("_en") or "en" in page.parts, page.as_posix()


def _is_named_as_page(file: Path) -> bool:
    return bool(re.match(r"aclnn[A-Za-z]", file.name, re.I))


def _found(path: Path) -> tuple[list[Path], list[Path]]:
    """The pages, and the other files and the folders that could be or hold one."""
    if not path.is_dir():
        return [path], []
    files, passed_over = listing(path, _PASSED_OVER)
    texts = [file for file in files if file.suffix.lower() in _SUFFIXES]
    pages = list(filter(_is_named_as_page, texts)) or texts
    if not pages:
        raise InputError(f"{path}: holds no pages (files that end in {', '.join(_SUFFIXES)})")
    if len(pages) > MAX_PAGES:
        raise InputError(f"{path}: holds more than the limit of {MAX_PAGES} pages")
    others = sorted({*texts} - {*pages})
    others += [file for file in files if _is_named_as_page(file) and file.suffix.lower() in _OTHER_DOCUMENTS]
    others += [each for each in passed_over if each.name in _PASSED_OVER or _is_named_as_page(each)]
    return sorted(pages, key=lambda page: _precedence(page.relative_to(path))), others


def find_pages(path: Path) -> list[Path]:
    """The files called aclnn*; where there is none, every text file."""
    return _found(path)[0]


def _passed_over(folder: Path, others: list[Path], specs: Container[str]) -> tuple[str, ...]:
    """Most text files of a checkout are no pages. Those count that declare an entry point which no page has."""

    def may_be_page(file: Path) -> bool:
        if file.suffix.lower() not in _SUFFIXES or not file.is_file():
            return True
        with suppress(InputError):
            return any(api.decode() not in specs for api in _DECLARED.findall(read_bytes(file, MAX_PAGE)))
        return False

    names = [_as_text(file.relative_to(folder).as_posix()) for file in others if may_be_page(file)]
    return (f"passed over, as pages are called aclnn*.md or aclnn*.txt: {some_of(names)}",) if names else ()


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
    from aclnn_cts.cases.reader.wholeness import NO_ENDING

    notices = [f"{f.file}: not read: {f.text}" for f in findings if f.kind == "broken"]
    notices += [f"{f.file}: {f.text}" for f in findings if f.text == NO_ENDING]
    if idle := [f.file for f in findings if f.kind == "one-phase"]:
        notices.append(f"these pages declare no aclnn...GetWorkspaceSize function: {', '.join(idle)}")
    rows, others = (sum(finding.kind == kind for finding in findings) for kind in ("unread-error", "unread"))
    if rows or others:
        counts = f"{rows} of {error_rows} error conditions and {others} other sentences did not become rules"
        notices.append(f"{counts}; `aclnn-cts specs lint --unread` lists them")
    if slips := sum(finding.kind == "contradiction" for finding in findings):
        notices.append(f"the pages have gaps or contradictions ({slips}); `aclnn-cts specs lint` lists them")
    return tuple(notices)


def _read(pages: dict[str, bytes], findings: list[Finding], release: str, bundling: bool) -> ReadPages:
    # Not needed when the cache answers.
    from aclnn_cts.cases.reader import wholeness
    from aclnn_cts.cases.reader.claims import read_page

    specs: dict[str, Spec] = {}
    homes: dict[str, str] = {}
    error_rows: dict[str, int] = {}
    for name, raw in pages.items():
        try:
            text = decode(raw, name)
            page = read_page(text, name, release, bundling)
        except InputError as error:
            findings.append(Finding(name, 1, "", "broken", str(error).removeprefix(f"{name}: ")))
            continue
        except Exception as error:  # whatever is wrong with one page, the others are still read
            findings.append(Finding(name, 1, "", "broken", f"the reader failed with {type(error).__name__}: {error}"))
            continue
        last_line = text.rstrip().count("\n") + 1
        if (page.specs or _is_named_as_page(Path(name))) and (damage := wholeness.damage(text, bool(page.specs))):
            findings.append(Finding(name, last_line, "", "broken", damage))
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
        if new and wholeness.lacks_ending(text):
            findings.append(Finding(name, last_line, "", "unread", wholeness.NO_ENDING))
        specs |= new
        homes |= dict.fromkeys(new, name)
        error_rows |= {api: page.error_rows[api] for api in new}
    specs = dict(sorted(specs.items()))
    documented = {api: " ".join(spec.supported) for api, spec in specs.items()}
    notices = _notices(findings, sum(error_rows.values()))
    broken = {finding.file: finding.text for finding in findings if finding.kind == "broken"}
    return ReadPages(Documents(release, specs, documented, notices, broken), sorted(findings), error_rows, len(pages))


def _cache_file(pages: dict[str, bytes], findings: list[Finding], release: str, bundling: bool) -> Path:
    cases = Path(__file__).parent.parent
    code = (
        path for folder in ("reader", "specs", "model", "plumbing") for path in sorted(cases.glob(f"{folder}/**/*.py"))
    )
    sources = [*code, *corrections.FILES]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    digest.update(repr((release, bundling, findings)).encode() + msgspec.msgpack.encode(pages))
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


def _reading(path: Path, files: list[Path], bundling: bool) -> ReadPages:
    release = release_of(path)
    pages: dict[str, bytes] = {}
    findings: list[Finding] = []
    for page in files:
        name = _as_text(page.relative_to(path).as_posix() if page != path else page.name)
        try:
            pages[name] = read_bytes(page, MAX_PAGE)
        except InputError as error:
            findings.append(Finding(name, 1, "", "broken", str(error).removeprefix(f"{page}: ")))
    file = _cache_file(pages, findings, release, bundling)
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=ReadPages)
    reading = _read(pages, findings, release, bundling)
    if not reading.documents.specs:
        first = min(reading.findings, key=lambda finding: (finding.kind != "broken", finding.kind != "one-phase"))
        where = f"{path}: no page could be read: {first.file}" if path.is_dir() else str(path)
        raise InputError(f"{where}: {first.text}")
    _remember(file, reading)
    return reading


def read_pages(path: Path, bundling: bool = False) -> ReadPages:
    """`path` is one page, a folder of pages or a checkout."""
    files, others = _found(path)
    reading = _reading(path, files, bundling)
    notices = (*reading.documents.notices, *_passed_over(path, others, reading.documents.specs))
    return replace(reading, documents=replace(reading.documents, notices=notices))


def read_release(folder: Path) -> Documents:
    """For bundling: a release's pages, and those of its other repositories in folders beside it. None may be broken."""
    beside = (folder.parent / name for name in FOLDERS_BESIDE.get(folder.name, ()))
    specs: dict[str, Spec] = {}
    for each in (*filter(Path.is_dir, beside), folder):
        reading = read_pages(each, bundling=True)
        if broken := next((finding for finding in reading.findings if finding.kind == "broken"), None):
            raise InputError(f"{each}: {broken}")
        specs |= reading.documents.specs
    release = reading.documents.release
    specs = {api: replace(spec, release=release) for api, spec in sorted(specs.items())}
    return Documents(release, specs, {api: " ".join(spec.supported) for api, spec in specs.items()})


__getattr__ = former_names(__name__)
