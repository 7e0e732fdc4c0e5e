"""Finding CANN, its libraries and its versions, and what is said when something is missing."""

import platform
from pathlib import Path

import pytest
from msgspec.structs import replace

from aclnn_cts.backends.npu import installation
from aclnn_cts.backends.npu.backend import cann_installed
from aclnn_cts.backends.npu.installation import Installation
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from tests.device.toolkit import (
    act,
    as_release,
    bare_environ,
    compile_library,
    copied,
    standin_environ,
    with_patched_acl,
    with_toy,
    write,
)

ARCH = f"{platform.machine()}-linux"
BOTH_PHASES = "int {0}GetWorkspaceSize(void) {{ return 0; }} int {0}(void) {{ return 0; }}"


@pytest.fixture
def no_cann(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "_SYSTEM_ROOT", tmp_path / "system")
    return bare_environ() | {"HOME": str(tmp_path)}


def complaint(backend):
    with pytest.raises(EnvironmentProblem) as caught:
        backend.environment()
    assert len(str(caught.value).splitlines()) <= 5
    return str(caught.value)


def test_without_cann_nothing_runs_and_the_message_says_what_to_do(npu, no_cann):
    message = complaint(npu(no_cann))
    assert "pyACL, the `acl` module of the CANN toolkit, cannot be imported" in message
    assert "Install the CANN toolkit" in message
    assert "PyPI" in message
    with pytest.raises(EnvironmentProblem, match="cannot be imported"):
        next(npu(no_cann).run([act()]))


@pytest.mark.parametrize("layout", ["cann", "ascend-toolkit"])
def test_a_toolkit_that_was_not_sourced_counts_as_installed(npu, no_cann, tmp_path, monkeypatch, layout):
    monkeypatch.setattr("os.environ", no_cann)
    assert not cann_installed()
    script = write(tmp_path / "Ascend" / layout / "set_env.sh", "")
    assert cann_installed()
    assert f"Run `source {script}`" in complaint(npu(no_cann))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("acl.py", "class AccessControlList: pass"),
        ("acl/__init__.py", "def init(): pass"),
        ("acl/__init__.py", "print 'written for Python 2'"),
        ("acl/__init__.py", "import a_web_framework"),
        ("acl/notes.txt", "a folder imports as an empty package"),
    ],
)
def test_an_impostor_is_named(npu, no_cann, tmp_path, file, text):
    write(tmp_path / file, text)
    assert "pip uninstall acl pyacl" in complaint(npu(no_cann | {"PYTHONPATH": str(tmp_path)}))


def test_an_acl_in_the_working_directory_is_ignored(npu, tmp_path, monkeypatch):
    write(tmp_path / "acl.py", "raise SystemExit")
    monkeypatch.chdir(tmp_path)
    assert "site-packages" in npu(standin_environ()).environment().facts["pyacl"]


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ("raise ImportError('libascend_hal.so: cannot open shared object file')", "LD_LIBRARY_PATH must hold"),
        ("init = lambda: 100039", "a link-time stub library was loaded"),
        ("rt.get_device_count = lambda: (0, 0)", "the runtime sees no device"),
        ("rt.get_device_count = lambda: (0, 507899)", "/dev/davinci_manager"),
        ("init = lambda: print('no hal', flush=True) or os.abort()", "killed by SIGABRT at the step `start`. no hal"),
        ("rt.set_sys_param_opt = lambda option, value: 507000", "aclrtSetSysParamOpt returned 507000"),
    ],
)
def test_a_broken_runtime(npu, tmp_path, patch, words):
    assert words in complaint(npu(with_patched_acl(standin_environ(), tmp_path, patch)))


@pytest.mark.parametrize("status", [561003, 561103, 561112])
def test_a_broken_operator_package_is_one_problem_however_many_cards(npu, toy, status):
    backend = npu(toy | {"TOY_REFUSAL": str(status), "TOY_REFUSING": "Abs Not", "ACLNN_STANDIN_DEVICES": "3"})
    message = complaint(backend)
    assert message.count(f"returned {status} in the first phase") == 1
    assert "Ascend-cann-<chip>-ops" in message
    assert backend.problems == []


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("libopapi_math.so", None, "holds no libopapi library"),
        ("libopapi_math.so", "cut short", "libopapi_math.so cannot be loaded"),
        ("libnnopbase.so", "cut short", "libnnopbase.so cannot be used"),
        ("libnnopbase.so", None, "libnnopbase.so is neither under ASCEND_HOME_PATH nor on LD_LIBRARY_PATH"),
    ],
)
def test_a_lost_or_damaged_library(npu, toy, tmp_path, name, content, words):
    path = tmp_path / "cann/lib64" / name
    path.unlink() if content is None else path.write_text(content)
    assert words in complaint(npu(toy | {"LD_LIBRARY_PATH": ""}))


def test_an_old_pyacl_falls_back_on_the_c_symbols(npu, tmp_path):
    patch = (
        "del rt.synchronize_stream_with_timeout, rt.synchronize_stream, rt.ctx_set_sys_param_opt, rt.set_sys_param_opt"
        "\ndel rt.get_device_sat_mode, rt.get_mem_info\nget_version_str = lambda: 'another signature'"
        "\n_start = init\ninit = lambda: _start() or 100002"
    )
    facts = npu(with_patched_acl(standin_environ(), tmp_path, patch)).environment().facts
    assert (facts["deterministic"], facts["overflow mode"]) == ("context and process", "inf-nan")
    assert facts["runtime"] == "standin-1.0"


def test_both_deterministic_options_are_set_and_may_be_unsupported(npu, tmp_path):
    patch = (
        "rt.ctx_set_sys_param_opt = lambda *setting: 207000 if setting == (0, 1) else 1\n"
        "rt.set_sys_param_opt = lambda *setting: int(setting != (0, 1))"
    )
    assert npu(with_patched_acl(standin_environ(), tmp_path, patch)).environment().facts["deterministic"] == "process"


def test_the_stand_in_is_never_hardware(npu, toy_libraries, tmp_path):
    as_cann = npu(standin_environ()).environment()
    assert (as_cann.backend, as_cann.version, as_cann.product, as_cann.hardware) == ("npu", "standin-1.0", "a2", False)
    # Its runtime still names itself, whatever the files say.
    assert (
        npu(with_toy(standin_environ(), toy_libraries, tmp_path, "9.1.0")).environment().facts["runs on"] == "stand-in"
    )


def test_hardware_needs_device_files(npu, posing_as_hardware, tmp_path):
    assert npu(posing_as_hardware).environment().hardware
    (tmp_path / "dev/davinci0").unlink()
    assert not npu(posing_as_hardware).environment().hardware


@pytest.mark.parametrize("name", ["libruntime_camodel.so", "libnpu_drv_pvmodel.so"])
def test_a_simulator_beside_real_cards_is_no_hardware(npu, posing_as_hardware, tmp_path, name):
    model = compile_library(tmp_path / name, "int simulated;")
    late = f"_malloc = rt.malloc\nrt.malloc = lambda *request: ctypes.CDLL({str(model)!r}) and _malloc(*request)"
    environment = npu(as_release(posing_as_hardware, tmp_path / "model", code=late)).environment()
    assert (environment.hardware, environment.facts["runs on"]) == (False, "simulator")


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"TOY_CRASHING": "Abs"}, "aclnnAbs ended as crash"),
        ({"TOY_REFUSING": "launch", "TOY_REFUSAL": "561000"}, "561000 in the second phase"),
    ],
)
def test_the_cards_are_not_blamed_for_the_hosts_libraries(npu, toy, trouble, words):
    message = complaint(npu(toy | trouble | {"ACLNN_STANDIN_DEVICES": "2"}))
    assert words in message
    assert "unusable" not in message


def test_no_second_runtime_is_loaded_in_search_of_a_symbol(npu, tmp_path):
    source = "void abort(void); __attribute__((constructor)) static void loaded(void) { abort(); }"
    compile_library(tmp_path / "libacl_rt.so", source)
    environ = standin_environ()
    assert npu(environ | {"LD_LIBRARY_PATH": f"{environ['LD_LIBRARY_PATH']}:{tmp_path}"}).environment().product == "a2"


@pytest.mark.parametrize(
    "files",
    [
        {f"{ARCH}/ascend_toolkit_install.info": "version=8.1.RC1\ninnerversion=V100R001C21SPC001B238\n"},
        {"riscv64-linux/ascend_toolkit_install.info": "version=8.1.RC1\n"},
        {"runtime/version.info": "Version=7.7.0.1.238\nversion_dir=8.1.RC1\n"},
        {"opp/version.info": "Version=7.7.0.1.238\nversion_dir=8.1.RC1\n"},
        {"version.cfg": "# version: 1.0\nruntime_running_version=[7.7.0.1.238:8.1.RC1]\n"},
        {
            "share/info/runtime/version.info": "Version=8.1.RC1\nversion_dir=cann\n",
            "opp/version.info": "version_dir=cann",
        },
        {"share/info/runtime/version.info": b"\xef\xbb\xbf VERSION = 8.1.RC1 \r\n\r\n"},
        {"share/info/runtime/version.info": "# 版本\nVersion=8.1.RC1".encode("gbk")},
        {f"{ARCH}/ascend_toolkit_install.info": b"\0\xff", "opp/version.info": "version_dir=8.1.RC1"},
    ],
)
def test_the_release_is_read_from_old_and_new_layouts(tmp_path, files):
    assert Installation({"ASCEND_HOME_PATH": str(tmp_path)}).release() == ""
    for name, text in files.items():
        write(tmp_path / name, text)
    assert Installation({"ASCEND_HOME_PATH": str(tmp_path)}).release() == "8.1.RC1"


def test_the_drivers_version_is_found_where_it_was_installed(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "_DRIVER_RECORD", write(tmp_path / "r", f"Driver_Install_Path_Param={tmp_path}"))
    write(tmp_path / "driver/version.info", "Version=25.3.rc1\nascendhal_version=7.35.23\n")
    assert Installation({}).driver_version() == "25.3.rc1"


def test_the_old_layout_runs_and_the_true_provider_is_named(npu, toy, tmp_path):
    folder = tmp_path / "cann/lib64"
    kernels = compile_library(
        folder / "libinner.so", Path(__file__).parent / "toy/operators.c", folder / "libnnopbase.so"
    )
    compile_library(folder / "libopapi.so", "int facade;", "-Wl,--no-as-needed", kernels)
    (folder / "libopapi_math.so").unlink()
    (observation,) = npu(toy).run([call := act()])
    assert copied(call, observation)
    assert observation.library == str(kernels)


def test_lookup_order(npu, toy, tmp_path):
    home, custom = tmp_path / "cann", "op_api/lib/libcust_opapi.so"
    write(home / "opp/vendors/config.ini", b"\xef\xbb\xbfload_priority=zeta, alpha,absent\r\n")
    order = [
        *(tmp_path / vendor / custom for vendor in ("second", "first")),
        *(home / "opp/vendors" / vendor / custom for vendor in ("zeta", "alpha")),
        *(home / "lib64" / f"lib{name}.so" for name in ("opapi_nn", "opapi_legacy", "opapi", "aclnn_math")),
    ]
    # Each library has its own entry point and all those of the libraries that outrank it.
    for rank, path in enumerate(order):
        half = "int aclnnHalfGetWorkspaceSize(void) { return 0; }" if rank else "int aclnnHalf(void) { return 0; }"
        compile_library(path, half + "".join(BOTH_PHASES.format(f"aclnn{index}") for index in range(rank + 1)))
    compile_library(home / "opp/vendors/unlisted" / custom, BOTH_PHASES.format("aclnnUnlisted"))
    backend = npu(toy | {"ASCEND_CUSTOM_OPP_PATH": f"{tmp_path}/second::{tmp_path}/nowhere:{tmp_path}/first/"})
    expected = {f"aclnn{rank}": str(path) for rank, path in enumerate(order)} | {"aclnnHalf": "", "aclnnUnlisted": ""}
    assert backend.symbols(expected) == expected


def test_libraries_load_lazily_and_reach_math_when_they_need_it(npu, toy, tmp_path):
    folder = tmp_path / "cann/lib64"
    unresolved = "void nowhere(void); void unused(void) { nowhere(); }"
    lazy = compile_library(folder / "libopapi_cv.so", unresolved + BOTH_PHASES.format("aclnnA"), "-Wl,-z,lazy")
    borrowing = "int aclnnAct(void); void *borrowed = aclnnAct;"
    needy = compile_library(folder / "libopapi_nn.so", borrowing + BOTH_PHASES.format("aclnnB"))
    assert npu(toy).symbols(["aclnnA", "aclnnB"]) == {"aclnnA": str(lazy), "aclnnB": str(needy)}


def test_a_damaged_custom_library_stops_the_run_but_a_built_in_one_explains_what_is_missing(npu, toy, tmp_path):
    write(tmp_path / "cann/lib64/libopapi_cv.so", "cut short")
    call = act()
    (observation,) = npu(toy).run([replace(call, case=replace(call.case, api="aclnnResize"))])
    assert observation.state == "missing"
    assert "libopapi_cv.so did not load" in observation.message
    write(tmp_path / "team/op_api/lib/libcust_opapi.so", "cut short")
    assert "libcust_opapi.so cannot be loaded" in complaint(npu(toy | {"ASCEND_CUSTOM_OPP_PATH": f"{tmp_path}/team"}))


def test_the_deprecated_libraries_are_opened_only_for_a_symbol_that_the_split_ones_lack(npu, toy, tmp_path):
    mark = tmp_path / "opened"
    source = (
        f'int creat(const char *, int); __attribute__((constructor)) void loaded(void) {{ creat("{mark}", 0600); }}'
    )
    old = compile_library(tmp_path / "cann/lib64/libopapi.so", source + BOTH_PHASES.format("aclnnOld"))
    backend, call = npu(toy), act()
    backend.environment()
    assert copied(call, *backend.run([call]))
    assert not mark.exists()
    assert backend.symbols(["aclnnOld"]) == {"aclnnOld": str(old)}
    assert mark.exists()


def test_files_of_another_release_are_found_through_links_in_the_old_layout(tmp_path):
    for release in ("8.1.RC1", "8.2.RC1"):
        write(tmp_path / release / "runtime/version.info", f"Version=7.7.0\nversion_dir={release}\n")
    (home := tmp_path / "latest").mkdir()
    (home / "runtime").symlink_to("../8.2.RC1/runtime")
    (home / "opp").symlink_to("../8.1.RC1/opp")
    own, other = (tmp_path / release / "runtime/lib64/libruntime.so" for release in ("8.2.RC1", "8.1.RC1"))
    seen = Installation({"ASCEND_HOME_PATH": str(home), "ASCEND_OPP_PATH": str(home / "opp")})
    assert seen.foreign_files([own, other, Path("/usr/lib/libc.so.6")]) == {other: "8.1.RC1", home / "opp": "8.1.RC1"}
