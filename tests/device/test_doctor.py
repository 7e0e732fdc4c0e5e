import pytest
from click.testing import CliRunner

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.commands.doctor import doctor
from tests.device.toolkit import as_release, bare_environ, compile_library, standin_environ, with_patched_acl, write


@pytest.fixture
def consult(monkeypatch):
    def invoke(environ, *arguments):
        monkeypatch.setattr("os.environ", environ)
        result = CliRunner().invoke(doctor, arguments, catch_exceptions=False)
        return result.exit_code, [" ".join(line.split()) for line in result.output.splitlines()]

    return invoke


def test_a_healthy_machine(consult):
    status, lines = consult(standin_environ("a3", devices=2))
    assert (status, lines[-1]) == (0, "Ready.")
    subjects = (
        "pyACL",
        "libraries",
        "CANN standin-1.0",
        "chip Ascend910_93",
        "device 0",
        "device 1",
        "known-good call",
    )
    assert all(any(line.startswith(f"ok {subject}") for line in lines) for subject in subjects)
    assert "warning hardware this is a stand-in: its results are no evidence about an NPU" in lines


def test_a_dead_card_is_named_unless_it_is_left_out(consult):
    environ = standin_environ(devices=4, dead_devices=[3]) | {"ASCEND_RT_VISIBLE_DEVICES": "2,3"}
    status, lines = consult(environ)
    assert status == 3
    assert any(line.startswith("FAILED device 1 physical device 3 is unusable: ") for line in lines)
    assert consult(environ, "--devices", "0")[0] == 0


def test_no_cann(consult):
    status, lines = consult(bare_environ())
    assert (status, lines[-1]) == (3, "Not ready.")
    assert lines[0].startswith("FAILED pyACL")
    assert "set_env.sh" in lines[1]


def test_missing_entry_points_and_mixed_releases_are_warnings(consult, toy, tmp_path):
    write(tmp_path / "cann/x-linux/ascend_ops_install.info", "package_name=Ascend-cann-910b-ops\nversion=9.0.0\n")
    status, lines = consult(toy)
    assert status == 0
    assert "warning CANN the operator package is 9.0.0, the toolkit standin-0.1" in lines
    assert any(line.startswith("warning entry points 2 of the 8 in the baseline documents") for line in lines)


def test_what_would_spoil_a_whole_run_is_a_warning(consult, posing_as_hardware, tmp_path):
    assert not [line for line in consult(posing_as_hardware)[1] if line.startswith("warning") and "entry" not in line]
    environ = as_release(posing_as_hardware, tmp_path / "other", "8.5.0", "rt.set_sys_param_opt = lambda *_: 207000")
    status, lines = consult(environ | {"TOY_OVERRUNNING": "Abs"})
    assert status == 0
    assert "warning CANN the runtime that was loaded is 8.5.0, the toolkit 9.1.0" in lines
    assert "warning known-good call 1 byte changed after out, from 68 bytes past its end" in lines
    assert "warning determinism option set: context" in lines


@pytest.mark.parametrize(
    ("variables", "patch", "warning"),
    [
        (
            {"TOY_REFUSING": "Abs", "TOY_REFUSAL": "561003"},
            "",
            "on physical device 0, a known-good call of aclnnAbs ret",
        ),
        ({"NPU_COLLECT_PATH": "dumps"}, "", "NPU_COLLECT_PATH turns the executor cache off"),
        ({"ASCEND_CUSTOM_OPP_PATH": "{tmp}/kernels"}, "", "the known-good call's too: {tmp}/kernels"),
        ({"ASCEND_OPP_PATH": "{tmp}/old/opp"}, "", "files of other releases are in use: {tmp}/old/opp (8.5.0)"),
        ({}, "ctypes.CDLL('{tmp}/old/lib64/libgraph.so')", "are in use: {tmp}/old/lib64/libgraph.so (8.5.0)"),
        ({}, "rt.set_op_execute_time_out = lambda seconds: 207000", "the operator time-out cannot be set"),
    ],
)
def test_what_changes_the_meaning_of_results_is_a_warning(
    consult, posing_as_hardware, tmp_path, variables, patch, warning
):
    write(tmp_path / "kernels/op_impl/ai_core/tbe/config/ascend910b/ops.json", "{}")
    write(tmp_path / "old/share/info/runtime/version.info", "Version=8.5.0")
    compile_library(tmp_path / "old/lib64/libgraph.so", "int graph;")
    environ = as_release(posing_as_hardware, tmp_path / "patched", code=patch.format(tmp=tmp_path))
    status, lines = consult(environ | {name: value.format(tmp=tmp_path) for name, value in variables.items()})
    (line,) = (line for line in lines if line.startswith("warning") and "entry points" not in line)
    assert (status, warning.format(tmp=tmp_path) in line) == (0, True), line


def test_a_devices_words_cannot_drive_the_terminal(consult, tmp_path):
    patch = "rt.set_device = lambda index: 507033\nget_recent_err_msg = lambda: '\\x1b]0;title\\x07'"
    assert "\\x1b]0;title\\x07" in "".join(consult(with_patched_acl(standin_environ(), tmp_path, patch))[1])


@pytest.mark.parametrize(
    "arguments", [("--devices", "0;1"), ("--devices", "-1"), ("--devices", "7"), ("--product", "x")]
)
def test_bad_options(consult, arguments):
    with pytest.raises(InputError):
        consult(standin_environ(), *arguments)
