"""The operators that take arrays, lists and text: their values against torch, their refusals, and misuse of lists."""

from ctypes import c_bool, c_double, c_int, c_int64
from dataclasses import replace

import numpy as np
import pytest

from tests.standin.child import in_child, run
from tests.standin.driver import BF16, Device, Sequence, blank, dense, ints, scalar, strided, tensor_list

RANDOM = np.random.default_rng(0)
X, GRAD = RANDOM.normal(size=(2, 3, 4, 5)).astype("f4")
WEIGHT, BIAS = RANDOM.normal(size=(2, 4, 5)).astype("f4")
NCHW, NHWC = 0, 1


@pytest.fixture
def t():
    return pytest.importorskip("torch")


def make_calls(calls):
    device = Device()
    results = [device.call(api, *arguments) for api, *arguments in calls]
    live = {name: count for name, count in device.acl.standin.counters().items() if count}
    assert set(live) <= {"streams", "contexts", "launches"}
    assert all(each.guards_intact for each in results)
    return results


def results_of(*calls, product="a2"):
    return run(make_calls, calls, pages="9.1.0", product=product)


def like(array):
    return blank(array.shape, array.dtype)


def assert_close(views, wanted):
    for view, each in zip(views, wanted, strict=True):
        np.testing.assert_allclose(view, np.asarray(each), rtol=1e-5, atol=1e-5)


def reduce_sum(self, dims, out, keep=False, dtype=0):
    return "aclnnReduceSum", self, ints(*dims), c_bool(keep), c_int(dtype), out


def sort(self, dim, descending=False, values=None):
    outputs = values or blank(self.shape, self.storage.dtype), blank(self.shape, "i8")
    return "aclnnSort", self, c_bool(True), c_int64(dim), c_bool(descending), *outputs


def resize(image, scales, mode, shape, format=NCHW):
    tensors = (replace(tensor, format=format) for tensor in (dense(image), blank(shape, image.dtype)))
    return "aclnnResize", next(tensors), Sequence("FloatArray", scales), mode, next(tensors)


def test_sums_and_sorts(t):
    ties = np.array([[2, np.nan, -0.0, 2, 0, -np.inf], [1, 1, 1, np.inf, -3, 1]], "f4")
    some, whole, rising, falling = results_of(
        reduce_sum(strided(X, (1, 3, 12)), (-1, 0), blank((1, 4, 1), "f4"), keep=True),
        reduce_sum(dense([200, 100, 2.9], "f4"), (), blank((), "u1"), dtype=4),
        sort(dense(ties), -1),
        sort(dense(ties), 0, descending=True),
    )
    assert_close([some.out], [t.tensor(X).sum((-1, 0), keepdim=True)])
    assert whole.out == t.tensor([200, 100, 2.9]).sum(dtype=t.uint8).item()
    assert_close(rising.views[1:], t.sort(t.tensor(ties), stable=True, dim=-1))
    assert_close(falling.views[1:], t.sort(t.tensor(ties), stable=True, dim=0, descending=True))


def test_lists(t):
    members, x = [X, X[0, 0], X[:0]], tensor_list(dense(X), dense(X[0, 0]), dense(X[:0]))
    scalars = Sequence("ScalarList", [scalar(value, "f4") for value in (1, 2, 3)])
    added, shifted = results_of(
        ("aclnnForeachAddList", x, x, dense(0.5, "f4"), tensor_list(*map(like, members))),
        ("aclnnForeachAddScalarList", x, scalars, x),
    )
    given = list(map(t.tensor, members))
    assert_close(added.views[-3:], t._foreach_add(given, given, alpha=0.5))
    assert_close(shifted.views[-3:], t._foreach_add(given, [1, 2, 3]))


def test_nonzero_gives_its_output_a_shape(t):
    (result,) = results_of(("aclnnNonzero", dense(X > 0), blank((X.size, 3), "i8")))
    wanted = t.nonzero(t.tensor(X > 0))
    assert result.out_shape == wanted.shape
    assert result.out[: len(wanted)].tolist() == wanted.tolist()


def test_layer_norm_and_its_gradients(t):
    x, weight, bias = (t.tensor(each, requires_grad=True) for each in (X, WEIGHT, BIAS))
    out, mean, rstd = t.native_layer_norm(x, (4, 5), weight, bias, 1e-3)
    out.backward(t.tensor(GRAD))
    mean, rstd, parameters = mean.detach().numpy(), rstd.detach().numpy(), (dense(WEIGHT), dense(BIAS))

    def backward(*mask):
        inputs = dense(GRAD), dense(X), ints(4, 5), dense(mean), dense(rstd), *parameters, Sequence("BoolArray", mask)
        return "aclnnLayerNormBackward", *inputs, like(X), like(WEIGHT), like(BIAS)

    forward, every, one = results_of(
        ("aclnnLayerNorm", dense(X), ints(4, 5), *parameters, c_double(1e-3), like(X), like(mean), like(rstd)),
        backward(True, True, True),
        backward(False, True, False),
    )
    assert_close(forward.views[-3:], [out.detach(), mean, rstd])
    assert_close(every.views[-3:], [x.grad, weight.grad, bias.grad])
    assert_close(one.views[-3:], [like(X).view(), weight.grad, like(BIAS).view()])


def test_gelu_gradient_in_both_modes(t):
    modes = ("none", "tanh")
    results = results_of(*(("aclnnGeluBackwardV2", dense(GRAD[0]), dense(X), mode.encode(), like(X)) for mode in modes))
    grad = t.tensor(GRAD[0]).expand(X.shape)
    assert_close(
        [each.out for each in results], [t.ops.aten.gelu_backward(grad, t.tensor(X), approximate=m) for m in modes]
    )


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_resize_in_both_formats(t, mode):
    planar, interleaved = results_of(
        resize(X[None], (1, 1, 1.5, 0.6), mode.encode(), (1, 3, 6, 3)),
        resize(X[None].transpose(0, 2, 3, 1), (1, 1.5, 0.6, 1), mode.encode(), (1, 6, 3, 3), NHWC),
        product="950",
    )
    wanted = t.nn.functional.interpolate(t.tensor(X[None]), (6, 3), mode=mode)
    assert_close([planar.out, interleaved.out.transpose(0, 3, 1, 2)], [wanted, wanted])


def test_refusals_have_the_status_of_their_page():
    one, half, image = dense([1], "f4"), dense([1], "f2"), X[None]
    ones = tensor_list(one, one)
    wanted = [
        (161002, reduce_sum(dense(X), (0, -3), blank((4, 5), "f4"))),
        (161002, reduce_sum(dense(X), (3,), blank((3, 4), "f4"))),
        (161001, ("aclnnReduceSum", one, None, c_bool(False), c_int(0), blank((), "f4"))),
        (161002, sort(dense([1], BF16), 0)),
        (161002, sort(one, 0, values=blank((1,), "i4"))),
        (161001, ("aclnnForeachAddList", ones, tensor_list(one, None), one, ones)),
        (161002, ("aclnnForeachAddList", ones, tensor_list(half, half), one, ones)),
        (561002, ("aclnnForeachAddList", ones, tensor_list(one, half), one, ones)),
        (561002, ("aclnnForeachAddList", ones, tensor_list(one), one, ones)),
        (161002, ("aclnnForeachAddScalarList", ones, Sequence("ScalarList", [scalar(1, "f8")] * 2), ones)),
        (161002, ("aclnnNonzero", dense(X), blank((X.size - 1, 3), "i8"))),
        (161002, ("aclnnGeluBackwardV2", one, one, b"tanh" + b" " * 99, one)),
        (161001, ("aclnnGeluBackwardV2", one, one, None, one)),
        (161002, resize(image, (1, 1, 2), b"nearest", (1, 3, 8, 10))),
        (161002, resize(image, (1, 1, 2, np.nan), b"nearest", (1, 3, 8, 10))),
        (161002, resize(image, (1, 1, 1, 1), b"nearest", image.shape, NHWC)),
    ]
    statuses, calls = zip(*wanted, strict=True)
    assert tuple(each.status for each in results_of(*calls)) == statuses


@in_child(pages="9.1.0")
def test_misuse_of_lists_is_noticed():
    device, tensors = Device(), [dense([1], "f4") for _ in range(8)]
    addresses = {id(each.storage): device.upload(each.storage) for each in tensors}
    alpha, members = device.handle(tensors[0], addresses), [device.handle(each, addresses) for each in tensors[1:]]
    x, same_members = (device.handle(tensor_list(*members), addresses) for _ in range(2))

    def plan():
        status, size, executor = device.first_phase("aclnnForeachAddList", x, x, alpha, x)
        assert status == 0
        return "aclnnForeachAddList", executor, device.malloc(size), size

    assert device.second_phase(*plan()) == 0
    assert device.rt.free(addresses[id(tensors[-1].storage)] - 512) == 107000  # the queued kernel needs it
    planned = plan()
    assert device.base.aclDestroyTensorList(same_members) == 0
    assert device.second_phase(*planned) == 161002
    assert device.first_phase("aclnnForeachAddList", x, x, alpha, x)[0] == 161002
    assert device.base.aclDestroyTensorList(x) == 161002
    assert "destroyed already" in device.acl.get_recent_err_msg()
