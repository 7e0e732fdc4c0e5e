"""What the adapter hands to an operator, and the stray writes that it sees."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.case import Alias, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES, NUMPY
from aclnn_cts.cases.model.layouts import LAYOUTS, lay_out
from tests.device.toolkit import (
    SMALL,
    Deed,
    act,
    as_release,
    copied,
    documented,
    report,
    seen,
    standin_environ,
    with_patched_acl,
    with_toy,
)

dtypes = st.sampled_from(list(DTYPES))
shapes = st.lists(st.integers(0, 4), min_size=1, max_size=4).map(tuple)
input_layouts = st.sampled_from([name for name in LAYOUTS if name != "stride-2g"])
output_layouts = input_layouts.filter(lambda name: name not in ("expanded", "overlapping"))


def observe(backend, call):
    (observation,) = backend.run([call])
    return observation


@given(dtypes, shapes.filter(lambda shape: shape[-1] > 0), input_layouts, output_layouts, st.integers(0, 99))
def test_every_bit_survives_any_dtype_and_layout(shared_toy, dtype, shape, source, target, seed):
    call = act(self=lay_out(dtype, shape, source), out=lay_out(dtype, shape, target), seed=seed)
    observation = observe(shared_toy, call)
    assert copied(call, observation)
    assert observation.outputs["out"].dtype == NUMPY[dtype]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 8])
def test_rank_zero_and_empty(shared_toy, dtype, shape):
    call = act(self=Tensor(dtype, shape), out=Tensor(dtype, shape))
    assert copied(call, observe(shared_toy, call))


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_unwritten_output_is_junk(shared_toy, dtype):
    tensor = lay_out(dtype, (2, 3), "stepped")
    observation = observe(shared_toy, act(Deed.IDLE, self=tensor, out=tensor))
    assert (set(observation.outputs["out"].tobytes()), observation.stray) == ({JUNK}, ())


@given(dtypes, shapes.filter(all), output_layouts, st.data())
def test_a_write_anywhere_near_an_output_is_stray_unless_in_the_view_or_padding(shared_toy, dtype, shape, layout, data):
    out, width = lay_out(dtype, shape, layout), NUMPY[dtype].itemsize
    size = out.storage_bytes
    reserved = (size + 31) // 32 * 32 + 32
    place = data.draw(st.integers(-512, reserved + 287) | st.integers(0, min(size, 300)))
    elements = {out.offset + int(np.dot(index, out.view_strides)) for index in np.ndindex(shape)}
    allowed = place // width in elements or size <= place < reserved
    observation = observe(shared_toy, act(Deed.POKE_OUT, place, self=Tensor(dtype, shape), out=out))
    assert len(observation.stray) == (0 if allowed else 1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (act(Deed.POKE_SELF, 7), "1 byte changed in input self, from byte 7"),
        (act(Deed.POKE_SELF, -512), "1 byte changed in the guard before self, from byte -512"),
        (act(Deed.POKE_SELF, 64), "1 byte changed after self, from 44 bytes past its end"),
        (act(Deed.POKE_OUT, 64 + 287), "1 byte changed after out, from 331 bytes past its end"),
        (act(Deed.POKE_SELF, 4, self=lay_out("INT32", (5,), "stepped")), "1 byte changed in input self, from byte 4"),
        (
            act(Deed.POKE_OUT, 20, out=lay_out("INT32", (5,), "oversized")),
            "1 byte changed in the storage of out outside its view, from byte 20",
        ),
        (act(Deed.POKE_WORKSPACE, -1), "1 byte changed in the guard before the workspace of 100 bytes"),
        (act(Deed.POKE_WORKSPACE, 160), "1 byte changed in the guard after the workspace of 100 bytes"),
        (
            act(Deed.POKE_AND_RETURN, 161002),
            "1 byte changed in output out, from byte 0, though the call was not launched",
        ),
        (
            act(Deed.POKE_AND_RETURN, 0, launch=False),
            "1 byte changed in output out, from byte 0, though the call was not launched",
        ),
    ],
)
def test_a_stray_write_is_put_in_words_and_blames_one_call(shared_toy, call, words):
    assert [each.stray for each in shared_toy.run([act(), call, act()])] == [(), (words,), ()]


@pytest.mark.parametrize(
    ("product", "spare", "fill"),
    [("910", 32, 0), ("310p", 32, 0), ("310b", 32, JUNK), ("a2", 32, JUNK), ("a3", 32, JUNK), ("950", 0, JUNK)],
)
def test_padding_follows_the_product(npu, toy_libraries, tmp_path, product, spare, fill):
    backend = npu(with_toy(standin_environ(product), toy_libraries, tmp_path))
    pokes = [(Deed.POKE_OUT, 31), (Deed.POKE_OUT, 32), (Deed.POKE_WORKSPACE, 127), (Deed.POKE_WORKSPACE, 128)]
    calls = [act(deed, place + spare, product=product) for deed, place in pokes]
    assert [len(each.stray) for each in backend.run(calls)] == [0, 1, 0, 1]
    facts = seen(observe(backend, report(100, product=product)))
    assert (facts.byte_after_input, facts.byte_after_workspace) == (fill, fill)


def test_the_workspace_is_dirty_aligned_and_null_when_empty(shared_toy):
    none, some = map(seen, shared_toy.run([report(0), report(3000)]))
    assert (none.workspace, none.workspace_size) == (0, 0)
    assert (some.workspace_size, some.junk_in_workspace) == (3000, 3000)
    assert some.workspace % 512 == some.address % 512 == 0


@pytest.mark.parametrize(("release", "destroyed"), [("9.1.0", 1), ("8.5.0", 1), ("8.1.RC1", 0)])
def test_an_unlaunched_call_never_reaches_the_second_phase(npu, toy_libraries, tmp_path, release, destroyed):
    backend = npu(with_toy(standin_environ(), toy_libraries, tmp_path, release))
    held, rejected, last = backend.run([act(Deed.CRASH_SECOND, launch=False), act(Deed.STATUS_FIRST, 161002), report()])
    assert (held.state, held.status, held.outputs) == ("returned", 0, None)
    assert (rejected.status, rejected.phase, rejected.outputs) == (161002, "first", None)
    assert (seen(last).launches, seen(last).destroyed_executors) == (1, destroyed)


def test_an_executor_is_not_freed_when_nothing_names_the_release(npu, toy_libraries, tmp_path):
    environ = with_toy(standin_environ(), toy_libraries, tmp_path / "cann", release="")
    old = "import aclnn_cts.backends.npu.child.runtime as adapter\nadapter._c_function = lambda *_: None"
    _, last = npu(as_release(environ, tmp_path / "acl", "", old)).run([act(launch=False), report()])
    assert seen(last).destroyed_executors == 0


@pytest.mark.parametrize("name", ["self", "out", "workspaceSize", "executor"])
def test_each_pointer_can_be_null(shared_toy, name):
    call = act()
    call = replace(call, case=replace(call.case, args=call.case.args | {name: None}))
    assert observe(shared_toy, call).status == 161001


def test_an_output_that_is_an_input_may_be_written(shared_toy):
    call = act(Deed.POKE_OUT, 0, out=Alias("self"))
    observation = observe(shared_toy, call)
    assert observation.stray == ()
    assert observation.outputs["out"].tobytes() == b"\xee" + call.values["self"].tobytes()[1:]


def test_groups_share_one_caching_process_and_keep_their_buffers(shared_toy):
    groups = ["", "a", "a", "a", "", "b", "b", "c", ""]
    facts = [seen(each) for each in shared_toy.run(report(64, group=group) for group in groups)]
    assert [bool(each.cache_on) for each in facts] == [bool(group) for group in groups]
    assert len({each.pid for each in facts}) == len({(each.pid, each.cache_on) for each in facts}) == 2
    assert len({address for each in facts[1:4] for address in (each.address, each.workspace)}) == 6


def test_the_users_cache_settings_do_not_reach_a_group(npu, toy):
    assert seen(observe(npu(toy | {"DISABLE_L2_CACHE": "0"}), report(group="a"))).cache_on


@pytest.mark.parametrize("lead", [0, 127])  # 127 splits the group between two batches
@pytest.mark.parametrize(
    ("deed", "words"), [(Deed.POKE_EARLIER_OUT, "a tensor"), (Deed.REUSE_EARLIER_WORKSPACE, "the workspace")]
)
def test_a_write_to_an_earlier_call_of_the_group_is_seen(shared_toy, deed, words, lead):
    # The earlier call leaves in its workspace the very byte that the later one writes there.
    sequence = [act(Deed.POKE_WORKSPACE, 3, group="g"), act(deed, 3, group="g"), act(group="g")]
    calls = [act(group=f"lead {index}") for index in range(lead)] + sequence
    strays = [each.stray for each in shared_toy.run(calls)]
    assert strays == [()] * (lead + 1) + [
        (f"{words} of call 1 of this sequence changed after that call had finished",),
        (),
    ]


@pytest.mark.parametrize("group", ["", "g"])
def test_a_large_case_is_checked_in_every_chunk(shared_toy, group):
    source, target = Tensor("DOUBLE", (1_200_007,)), lay_out("DOUBLE", (1_200_007,), "stepped")
    deeds = [(Deed.COPY, 0), (Deed.POKE_SELF, 9_000_001), (Deed.POKE_OUT, 16 * 1_100_000 + 8)]
    calls = [act(), *(act(*deed, self=source, out=target, group=group) for deed in deeds), act()]
    observations = list(shared_toy.run(calls))
    assert [copied(*pair) for pair in zip(calls, observations, strict=True)] == [True, True, False, False, True]
    assert observations[2].stray == ("1 byte changed in input self, from byte 9000001",)
    assert observations[3].stray == ("1 byte changed in the storage of out outside its view, from byte 17600008",)


def test_a_two_gibibyte_stride_is_checked_round_its_rows(shared_toy):
    far = lay_out("INT8", (2, 40), "stride-2g")
    second_row = far.strides[0]
    places = (40, second_row - 1, second_row + 200, -1)
    clean, *poked = shared_toy.run(
        [call := act(self=far, out=far), *(act(Deed.POKE_OUT, place, self=far, out=far) for place in places)]
    )
    assert copied(call, clean)
    assert [len(each.stray) for each in poked] == [1, 1, 1, 1]


def test_what_cannot_be_passed_is_unsupported_and_keeps_its_place(shared_toy):
    deep = Tensor("INT32", (1,) * 26)
    calls = [act(amount=1 << 63), act(seed=1), act(amount=0.5), act(self=deep), act(product="950"), act(seed=2)]
    observations = list(shared_toy.run(calls))
    assert [each.message for each in observations if each.state == "unsupported"] == [
        "amount is a C int64_t, which cannot hold 9223372036854775808",
        "amount is a C int64_t, which cannot hold 0.5",
        "aclCreateTensor returned a null pointer for self",
        "the device is product a2, not 950",
    ]
    assert copied(calls[1], observations[1])
    assert copied(calls[5], observations[5])


def test_outputs_outlive_their_batch(shared_toy):
    calls = [act(self=SMALL, seed=seed) for seed in range(700)]
    assert all(map(copied, calls, list(shared_toy.run(calls))))


@pytest.mark.parametrize("variable", [{"NPU_COLLECT_PATH": "dumps"}, {"ASCEND_DUMP_SCENE": "aic_err_norm_dump"}])
def test_an_exception_dump_does_not_take_the_cache_from_a_group(npu, tmp_path, variable):
    patch = f"finalize = lambda: open({str(tmp_path / 'hits')!r}, 'w').write(str(standin.counters()['cache_hits']))"
    backend = npu(with_patched_acl(standin_environ() | variable, tmp_path, patch))
    list(backend.run([documented("aclnnAbs/self:FLOAT:7/out:FLOAT:7/random", group="g")] * 3))
    backend.close()
    assert (tmp_path / "hits").read_text() == "2"


@pytest.mark.parametrize(("timeout", "limits"), [(None, [300, 120, 180]), (1000, [1020]), (0.5, [300, 60])])
def test_the_device_lets_a_kernel_run_until_its_deadline(npu, posing_as_hardware, tmp_path, timeout, limits):
    """The first limit is the known-good call's."""
    patch = f"rt.set_op_execute_time_out = lambda seconds: print(seconds, file=open({str(tmp_path / 'set')!r}, 'a'))"
    backend = npu(as_release(posing_as_hardware, tmp_path / "patched", code=patch), timeout=timeout)
    assert [each.status for each in backend.run([act()] * 3)] == [0] * 3
    assert list(map(int, (tmp_path / "set").read_text().split())) == limits
