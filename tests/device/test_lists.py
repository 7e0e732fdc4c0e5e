"""Lists and resized outputs: every leaf is carried, guarded and read back by itself."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import MOST_MEMBERS, Alias, Case, Scalar, Tensor, tensors_in
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.model.parameters import Param
from tests.device.toolkit import SMALL, Deed, act, copied, report, seen, some_bits

PARAMS = (
    Param("x", "const aclTensorList*", "in"),
    Param("poke", "const aclIntArray*", "in"),
    Param("shape", "const aclIntArray*", "in"),
    Param("out", "const aclTensorList*", "out"),
)
GRID = Tensor("INT32", (4, 3))
members = st.none() | st.builds(
    lay_out,
    st.sampled_from(["INT8", "FLOAT16", "DOUBLE"]),
    st.lists(st.integers(1, 4), min_size=1, max_size=3).map(tuple),
    st.sampled_from(["dense", "transposed", "stepped", "oversized"]),
)


def lists(x, out=None, poke=None, shape=None, **how):
    """See aclnnLists in toy/operators.c."""
    args = {"x": x, "poke": poke, "shape": shape, "out": x if out is None else out}
    values = {leaf: some_bits(tensor, seed) for seed, (leaf, tensor) in enumerate(tensors_in({"x": x}).items())}
    return Call(Case("lists", "aclnnLists", args), "a2", PARAMS, values, **how)


def observe(backend, call):
    (observation,) = backend.run([call])
    return observation


def contents(arrays):
    return {leaf.partition("[")[2]: (array.shape, array.dtype, array.tobytes()) for leaf, array in arrays.items()}


@given(st.lists(members, max_size=6).map(tuple), st.booleans())
def test_every_member_comes_back_under_its_own_name(shared_toy, x, aliased):
    call = lists(x, Alias("x") if aliased else x)
    observation = observe(shared_toy, call)
    assert (observation.status, observation.stray) == (0, ())
    assert list(observation.outputs) == [f"out[{at}]" for at, member in enumerate(x) if member]
    assert contents(observation.outputs) == contents(call.values)


def test_the_longest_list(shared_toy):
    call = lists(tuple(Tensor("INT16", (at % 40,)) for at in range(MOST_MEMBERS)))
    observation = observe(shared_toy, call)
    assert observation.stray == ()
    assert contents(observation.outputs) == contents(call.values)


@pytest.mark.parametrize(
    ("poke", "words"),
    [
        ((1, 7, 1), "1 byte changed in input x[1], from byte 7"),
        ((2, -3, 1), "1 byte changed in the guard before x[2], from byte -3"),
        ((3, 64, 1), "1 byte changed after out[0], from 44 bytes past its end"),
        ((5, 4, 1), "1 byte changed in the storage of out[2] outside its view, from byte 4"),
    ],
)
def test_a_stray_write_names_its_leaf(shared_toy, poke, words):
    x = (SMALL, SMALL, lay_out("INT32", (5,), "stepped"))
    assert observe(shared_toy, lists(x, poke=poke)).stray == (words,)


def test_hundreds_of_stray_writes_are_abridged(shared_toy):
    stray = observe(shared_toy, lists((SMALL,) * 900, poke=(0, -1, 1800))).stray
    assert (len(stray), stray[-1]) == (33, "and 1768 more")


@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (4, 3), (5,), ()])
def test_a_resized_output_is_the_start_of_its_buffer_in_the_shape_that_it_was_given(shared_toy, shape):
    call = lists((GRID, GRID), shape=shape, resized=("out[1]",))
    observation = observe(shared_toy, call)
    kept, resized = observation.outputs.values()
    assert (kept.shape, resized.shape, observation.stray) == (GRID.shape, shape, ())
    assert resized.ravel().tolist() == call.values["x[1]"].ravel()[: resized.size].tolist()


@pytest.mark.parametrize("shape", [(5, 3), (-1, 3), (0, 1 << 62, 1 << 62)])
def test_a_shape_that_the_buffer_cannot_hold_is_a_finding(shared_toy, shape):
    (words,) = observe(shared_toy, lists((GRID,), shape=shape, resized=("out",))).stray
    assert words == f"the operator gave out[0] the shape {list(shape)}, which its buffer of shape [4, 3] cannot hold"


def test_a_member_that_cannot_be_passed_costs_its_call_alone(shared_toy):
    calls = [
        lists((SMALL, Tensor("INT32", (1,) * 26))),
        lists((SMALL, Scalar("INT32", 1))),
        lists((SMALL,), shape=(1 << 63,)),
        lists((SMALL,), Alias("poke")),
        act(),
    ]
    *refused, last = shared_toy.run(calls)
    assert [(each.state, each.message) for each in refused] == [
        ("unsupported", "aclCreateTensor returned a null pointer for x[1]"),
        ("unsupported", "the adapter cannot pass x[1] as a const aclTensorList*"),
        ("unsupported", "an element of shape is a C int64_t, which cannot hold 9223372036854775808"),
        ("unsupported", "out cannot be the same as poke"),
    ]
    assert copied(calls[-1], last)


@pytest.mark.parametrize("launch", [True, False])
def test_success_without_an_executor_is_never_launched(shared_toy, launch):
    before, unset, after = shared_toy.run([report(), act(Deed.FORGET_EXECUTOR, launch=launch), report()])
    assert (unset.state, unset.status, unset.phase, unset.outputs) == ("no-executor", 0, "first", None)
    assert seen(after).launches == seen(before).launches + 1
