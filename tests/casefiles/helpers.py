import json

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.lists import Foreach
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.files.load import load_cases
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.spec import Documents, Spec
from aclnn_cts.oracles import operators

TENSOR, SCALAR = "const aclTensor*", "const aclScalar*"


def _spec(api, *params):
    return Spec(api, api, "test", {"a2": True}, params)


# Entry points of our own, for the parameter kinds that the baseline lacks.
_SELF, _OUT = Param("self", TENSOR, "in"), Param("out", TENSOR, "out")
_PLAIN = {"count": "int8_t", "ratio": "float", "flag": "bool"}
_MEDLEY = {
    "x": "aclTensorList*",
    "weights": "aclScalarList*",
    "dims": "aclIntArray*",
    "scales": "aclFloatArray*",
    "flags": "aclBoolArray*",
    "mode": "char*",
}
_INVENTED = (
    _spec("aclnnKnobs", _SELF, *(Param(name, ctype, "in") for name, ctype in _PLAIN.items()), _OUT),
    _spec("aclnnRetype", _SELF, Param("dtype", "aclDataType", "in"), _OUT),
    _spec("aclnnWiden", _SELF, Param("bias", SCALAR, "in", optional=True), Param("out", TENSOR, "out", {"": "DOUBLE"})),
    _spec("aclnnUnwritten", _SELF, _OUT),
    _spec(
        "aclnnMedley",
        *(Param(name, ctype, "in", optional=name in ("flags", "mode")) for name, ctype in _MEDLEY.items()),
        Param("out", "aclTensorList*", "out"),
    ),
)
SPECS = load_documents("baseline").specs | {spec.api: spec for spec in _INVENTED}
DOCUMENTS = Documents("test", SPECS, {"aclnnMatmul": "a2"})


def traits_of(api):
    if api not in SPECS or api == "aclnnUnwritten":
        return None
    if api == "aclnnMedley":
        return Traits(family=Foreach())
    return Traits(result="bool" if "Gt" in api else "converted" if api == "aclnnRetype" else "same")


def tensor(dtype="FLOAT", shape=(2,), **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def unary(api="aclnnAbs", **args):
    return {"api": api, "args": {"self": tensor(), "out": tensor()} | args}


def jsonl(*calls):
    return "".join(f"{call if isinstance(call, str) else json.dumps(call)}\n" for call in calls)


def load(folder, content, name="cases.txt", **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_cases([path], DOCUMENTS, traits_of, **options)


def load_real(folder, content, **options):
    """Against the bundled specs and the real operators."""
    (folder / "cases.txt").write_text(content)
    return load_cases([folder / "cases.txt"], load_documents("9.1.0"), operators.traits_of, **options)


def only_case(loaded):
    assert loaded.problems == []
    (case,) = loaded.cases
    return case
