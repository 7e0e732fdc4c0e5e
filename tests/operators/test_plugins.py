import json
import sys

import pytest
from msgspec.structs import replace

from aclnn_cts import Family, Sample
from aclnn_cts.cases.documents import broken_pages, load_documents
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.extensions import with_extensions
from aclnn_cts.oracles import operators
from aclnn_cts.oracles.operators.plugins import plugin_operators
from tests.oracle.conftest import command  # noqa: F401
from tests.suite.command import ROOT

NORM = ROOT / "examples/fused_norm/fused_norm_conformance/gated_rms_norm.json"
UNARY = ROOT / "examples/custom_operator/cube_conformance/cube.json"
CUBE = 'Operator(("Cube",), lambda x: x**3, documents=__file__)'


class Pairs(Family):
    """A family of a plugin's own: an output of the input's shape, whose last axis is even."""

    name = "pairs"

    def samples(self, spec):
        return [Sample({"x": (3, 4)}, "smoke"), Sample({"x": (34,)})]

    def output_shapes(self, spec, args):
        return None if args["x"].shape[-1] % 2 else [args["x"].shape]


@pytest.fixture
def install(tmp_path, monkeypatch):
    def forget():
        plugin_operators.cache_clear()
        operators._by_entry_point.cache_clear()
        sys.modules.pop("cubes", None)

    def install(declaration):
        header = (
            "import numpy as np\nfrom aclnn_cts import *\nfrom tests.operators.test_plugins import NORM, UNARY, Pairs"
        )
        (tmp_path / "cubes.py").write_text(f"{header}\nOPERATORS = {declaration}\n")
        metadata = tmp_path / "cubes-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: cubes\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text("[aclnn_cts.operators]\ncube = cubes:OPERATORS\n")
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield install
    forget()


@pytest.mark.parametrize("declaration", [CUBE, f"[{CUBE}]"])
def test_a_plugin_adds_an_operator_with_its_documents(install, tmp_path, declaration):
    install(declaration)
    assert operators.operator_for("aclnnInplaceCube").reference(2) == 8
    assert {"aclnnCube", "aclnnAbs"} <= operators.all_entry_points()
    assert operators.extension_documents() == [tmp_path / "cubes.py"]


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ("1 / 0", "does not load .ZeroDivisionError"),
        ("{}", "gives a dict where an Operator"),
        ('Operator("Cube", abs)', "a tuple such as"),
        ('Operator(("aclnnCube",), abs)', 'leave out the "aclnn"'),
        ('Operator(("Cube",), None)', "no callable reference"),
        ('Operator(("Cube",), abs, readings=("odd",))', "variant that Cube lacks: odd"),
        ('Operator(("Cube",), abs, documents="gone.md")', "gone.md, which do not exist"),
        ('Operator(("Abs",), abs)', "aclnnAbs, which is declared already"),
    ],
)
def test_a_broken_plugin_is_named_with_the_cause(install, declaration, cause):
    install(declaration)
    with pytest.raises(EnvironmentProblem, match=f"plugin 'cube' .cubes:OPERATORS.*{cause}.*uninstall it"):
        operators.operator_for("aclnnAbs")


RMS = "lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True))"
GATED = 'Operator(("GatedRmsNorm",), {}, documents=NORM, family=Norm({}))'
TWO_AND_A_WEIGHT = '("x", "x", "weight")'


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        (f'Operator(("Cube",), {RMS}, documents=UNARY)', "'pointwise': an element of its result depends on more"),
        ('Operator(("Cube",), lambda x: x.max(), documents=UNARY)', "depends on more"),
        ('Operator(("Cube",), lambda x: x[::-1], documents=UNARY)', "depends on more"),
        ('Operator(("Cube",), lambda x, y: x, documents=UNARY)', "raises TypeError"),
        ('Operator(("Cube",), abs, documents=UNARY, family=Scan())', "'scan': no parameter is called dim"),
        ('Operator(("Cube",), lambda x: x[..., 0], documents=UNARY, family=Pairs())', r"the shape .3,. where .3, 4."),
        (GATED.format("abs", ""), "'norm': it has 3 input tensors and 2 outputs"),
        (GATED.format("lambda axes, x, *rest: x", TWO_AND_A_WEIGHT), "1 answers for 2 outputs"),
        (GATED.format("lambda axes, x, *rest: (x, x)", TWO_AND_A_WEIGHT), "gives rstd the shape"),
    ],
)
def test_an_operator_that_does_not_fit_its_family_is_refused(install, declaration, cause):
    install(declaration)
    with pytest.raises(EnvironmentProblem, match=f"plugin 'cube'.* does not fit the family .*{cause}"):
        with_extensions(load_documents("baseline"))


def test_explain_sees_a_plugin_with_a_family_of_its_own(install, command):  # noqa: F811
    swap = "lambda x: x.reshape(-1, 2)[:, ::-1].reshape(x.shape)"
    install(f'Operator(("Cube",), {swap}, documents=UNARY, family=Pairs())')

    def explained(*values):
        tensor = {"dtype": "FLOAT", "shape": [len(values)]}
        call = {"api": "aclnnCube", "args": {"x": tensor | {"values": values}, "out": tensor}}
        return json.loads(command("explain", "-", "--json", stdin=json.dumps(call).encode())[1])

    assert explained(1, 2, 3, 4)["outputs"] == {"out": [2, 1, 4, 3]}
    assert explained(1, 2, 3)["expect"] == "unspecified"


def test_a_page_that_gives_a_bundled_operator_no_output_is_named_as_broken():
    documents = load_documents("baseline")
    spec = documents.specs["aclnnAbs"]
    spoilt = replace(spec, params=tuple(replace(param, role="in") for param in spec.params))
    checked = with_extensions(replace(documents, specs=documents.specs | {"aclnnAbs": spoilt}))
    assert "aclnnAbs" not in checked.specs
    assert "lacks an input or an output" in broken_pages(checked, ["Abs"])[0]
    assert not any(with_extensions(load_documents(docs)).broken for docs in ("8.5.0", "9.0.0", "9.1.0"))
