import sys

import pytest

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.oracles import operators
from aclnn_cts.oracles.operators.plugins import plugin_operators

CUBE = 'Operator(("Cube",), lambda x: x**3, documents=__file__)'


@pytest.fixture
def install(tmp_path, monkeypatch):
    def forget():
        plugin_operators.cache_clear()
        operators._by_entry_point.cache_clear()
        sys.modules.pop("cubes", None)

    def install(declaration):
        header = "from aclnn_cts.oracles.operators.definition import Operator"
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
