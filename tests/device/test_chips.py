import pytest

from aclnn_cts.backends.npu.chips import product_of
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from tests.device.toolkit import standin_environ, with_patched_acl

# Every SoC_version in the platform files of the vendor's runtime, 8.5.0 to 9.2.0-beta.1, by its Short_SoC_version.
_950DT = "950x 950y 9571 9572 9573 9574 9575 9576 9577 9578 9581 9581x 9582 9582x 9583 9584 9585 9586 9587 9588"
VENDOR_NAMES = {
    "910": [f"Ascend910{end}" for end in ("A", "B", "PremiumA", "ProA", "ProB")],
    "a2": [f"Ascend910B{end}" for end in ("1", "2", "2C", "3", "4", "4-1")],
    "a3": [f"Ascend910_{end}" for end in (9362, 9363, 9372, 9381, 9382, 9391, 9392)],
    "310p": [f"Ascend310P{end}" for end in (1, 3, 5, 7)],
    "310b": [f"Ascend310B{end}" for end in (1, 2, 3, 4)],
    "950": [
        *(f"Ascend950DT_{end}" for end in (*_950DT.split(), "9591", "9592", "9595", "9596", "95A1", "95A2")),
        *(f"Ascend950PR_{end}" for end in ("950z", "9579", "957b", "957bx", "957c", "957d", "9589", "958b", "9599")),
    ],
    None: [
        *(f"Ascend{end}" for end in ("031", "035", "035A", "035B", "350_354f", "350_355e", "610", "910_5591")),
        *(f"BS9SX{end}" for end in ("1AA", "1AB", "1AC", "2AB")),
        *(f"Kirin{end}" for end in ("9030", "X90", "Dev0000", "Dev0001", "Dev0002", "Dev0003")),
    ],
}


@pytest.mark.parametrize("product", VENDOR_NAMES)
def test_the_vendors_names(product):
    assert {name: product_of(name) for name in VENDOR_NAMES[product]} == dict.fromkeys(VENDOR_NAMES[product], product)


def test_a_family_label_is_no_chip():
    assert [product_of(name) for name in ("Ascend910", "Ascend310", "ascend910b1", "")] == [None] * 4


@pytest.mark.parametrize("name", ["Ascend610", None])
def test_the_option_names_an_unknown_chip(npu, tmp_path, name):
    unknown = with_patched_acl(standin_environ(), tmp_path, f"get_soc_name = lambda: {name!r}")
    with pytest.raises(EnvironmentProblem, match=r"(?s)of no product that the suite knows.*--product"):
        npu(unknown).environment()
    assert npu(unknown, product="a3").environment().product == "a3"


def test_the_option_never_renames_a_known_chip(npu):
    assert npu(standin_environ("310p"), product="a3").environment().product == "310p"


@pytest.mark.parametrize(
    ("product", "answer", "saturating"),
    [("a2", (0, 0), ("a2",)), ("a2", (1, 0), ()), ("a2", (0, 207000), ()), ("910", (1, 0), ("910",))],
)
def test_saturation_follows_the_mode_and_the_family(npu, tmp_path, product, answer, saturating):
    environ = with_patched_acl(standin_environ(product), tmp_path, f"rt.get_device_sat_mode = lambda: {answer}")
    assert npu(environ).environment().saturating == saturating
