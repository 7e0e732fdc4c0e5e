"""All that a worker is told. It travels over xdist's channel, so hosts need share no disk."""

from msgspec import Struct, field, msgpack

from aclnn_cts.cases.files.calls import from_call, to_call
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.reports.run.records import Item, Manifest


class Briefing(Struct):
    manifest: Manifest
    documents: Documents
    calls: list[Case] = field(default_factory=list)
    known_texts: dict[str, str] = {}  # users' deviation files, by name
    items: list[Item] = []

    def encode(self) -> bytes:
        calls = [to_call(case) for case in self.calls]
        return msgpack.encode((self.manifest, self.documents, calls, self.known_texts, self.items))

    @classmethod
    def decode(cls, data: bytes) -> "Briefing":
        shape = tuple[Manifest, Documents, list[dict[str, object]], dict[str, str], list[Item]]
        manifest, documents, calls, known_texts, items = msgpack.decode(data, type=shape)
        cases = [from_call(call, documents.specs.get(str(call["api"]))) for call in calls]
        return cls(manifest, documents, cases, known_texts, items)


def item_name(item: Item) -> str:
    """The pytest id."""
    if item.case:
        return f"{item.case}-{item.product}-{item.backend}"
    return f"{item.api}-{item.product}-{item.dtype}-{item.backend}"
