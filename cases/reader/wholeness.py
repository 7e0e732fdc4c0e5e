"""Tell a page that is empty or cut off from one that only says little."""

import re

from aclnn_cts.cases.reader.sections import SECTION_TITLES


def _title(*keys: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t#]*(?:{'|'.join(SECTION_TITLES[key] for key in keys)})[:： \t]*$", re.I | re.M)


_ANY_SECTION, _LAST_SECTIONS = _title(*SECTION_TITLES), _title("constraints", "sample")
_FINISHED = re.compile(r"(\n|[。.`>|)）])[ \t]*\Z")
NO_ENDING = "the page has no section of constraints or samples, so it may be cut off"


def damage(text: str, declares_entry_points: bool) -> str:
    """Why the page is surely not whole; empty otherwise. A title and a pointer to another place are a whole page."""
    if not text.strip():
        return "the page is empty"
    if text.rfind("<table") > text.rfind("</table"):
        return "the page is cut off in a table"
    if _LAST_SECTIONS.search(text):
        return ""
    if not declares_entry_points and _ANY_SECTION.search(text):
        return "the page is cut off before the end of a prototype"
    return "" if _FINISHED.search(text[-100:]) else "the page is cut off in a line"


def lacks_ending(text: str) -> bool:
    return not _LAST_SECTIONS.search(text)
