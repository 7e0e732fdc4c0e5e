"""Join the operators of installed plugins to the documents."""

from collections.abc import Sequence

from msgspec.structs import replace

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.oracles.operators import extension_documents, operator_for, traits_of
from aclnn_cts.oracles.operators.plugins import plugin_operators
from aclnn_cts.oracles.reference.fit import misfit


def _without_misfits(documents: Documents, ops: Sequence[str]) -> Documents:
    """A page may give one of our own operators a prototype that its family cannot take. That page counts as broken."""
    flaws = {
        api: f"{api} does not fit the suite's operator, as {flaw}"
        for api, spec in documents.specs.items()
        if matches_op(api, ops) and (traits := traits_of(api)) and (flaw := traits.family.misfit(spec))
    }
    if not flaws:
        return documents
    specs = {api: spec for api, spec in documents.specs.items() if api not in flaws}
    return replace(documents, specs=specs, broken=documents.broken | flaws)


def with_extensions(documents: Documents, ops: Sequence[str] = ()) -> Documents:
    """With the pages and specs that plugins bring. Refuses a plugin that would be misjudged.

    With `ops`, only their entry points will be run.
    """
    for path in extension_documents():
        brought = load_documents(str(path))
        notices = [f"{path} takes the place of the documents' {api}" for api in brought.specs if api in documents.specs]
        documents = replace(
            documents,
            specs=documents.specs | brought.specs,
            notices=(*documents.notices, *notices),
            broken=documents.broken | brought.broken,
        )
    for plugin, operator in plugin_operators():
        for spec in documents.specs.values():
            if operator_for(spec.api) is operator and (flaw := misfit(spec, operator)):
                raise EnvironmentProblem(
                    f"{plugin}: {spec.api} does not fit the family {operator.traits.family.name!r}: {flaw}. "
                    "Give it the `family` that it belongs to, mend it or uninstall it"
                )
    return _without_misfits(documents, ops)
