"""Join the operators of installed plugins to the documents."""

from msgspec.structs import replace

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.oracles.operators import extension_documents, operator_for
from aclnn_cts.oracles.operators.plugins import plugin_operators
from aclnn_cts.oracles.reference.fit import misfit


def with_extensions(documents: Documents) -> Documents:
    """With the pages and specs that plugins bring. Refuses a plugin that would be misjudged."""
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
    return documents
