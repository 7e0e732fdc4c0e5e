"""The shapes and windows that pools are tried on."""

from aclnn_cts.cases.families.described import Calls, Inputs
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.oracles.operators.pools.spans import window_of

IMAGE, VOLUME, ONES = (2, 3, 7, 9), (2, 3, 5, 7, 9), (1, 1)
WIDTHS, CHANNELS = (15, 16, 17, 63, 64, 65, 129, 257), (1, 16, 33, 49)

# A shape, the kernel, the stride and the padding.
WINDOWS = Calls(
    [(IMAGE, (3, 2), (2, 2), (1, 0)), ((3, 5, 67), (2, 3), (1, 2), (0, 1)), ((1, 17, 8, 8), (3, 3), (2, 2), (1, 1))],
    [
        *((IMAGE, kernel, stride, (0, 0)) for kernel in ((1, 1), (2, 2), (7, 9)) for stride in ((1, 1), (3, 4))),
        *(((1, 2, 3, width), (2, 3), (1, 2), (1, 1)) for width in WIDTHS),
        *(((1, channels, 4, 5), (2, 2), (2, 2), (0, 0)) for channels in CHANNELS),
        (IMAGE, (4, 5), (3, 5), (2, 2)),
        ((2, 1, 1), (1, 1), (1, 1), (0, 0)),
        ((0, 3, 7, 9), (2, 2), (2, 2), (0, 0)),
    ],
    [
        ((2, 16, 57, 59), (3, 3), (2, 2), (1, 1)),
        ((1, 2, 33, 67), (33, 17), (1, 16), (0, 0)),
        ((4099, 2, 2), (2, 2), (1, 1), (0, 0)),
    ],
    [((8, 64, 112, 112), (3, 3), (2, 2), (1, 1))],
    [(IMAGE, (0, 2), ONES, (0, 0)), (IMAGE, (2, 2), (0, 1), (0, 0)), (IMAGE, (2, 2), ONES, (-1, 0))],
)
_ON_IMAGES = WINDOWS._replace(
    standard=[*WINDOWS.standard, (IMAGE, (3,), (2,), (1,)), (IMAGE, (2, 3), (), (0, 1))],
    wrong=[*WINDOWS.wrong, (IMAGE, (2, 2), ONES, (2, 0))],
)
_ON_VOLUMES = Calls(
    [
        (VOLUME, (2, 3, 2), (1, 2, 2), (0, 1, 0)),
        ((3, 2, 3, 67), (2, 2, 3), (2, 1, 2), (1, 0, 1)),
        ((1, 17, 4, 4, 4), (3, 3, 3), (2, 2, 2), (1, 1, 1)),
    ],
    [
        *((VOLUME, kernel, (2, 3, 4), (0, 0, 0)) for kernel in ((1, 1, 1), (2, 1, 1), (1, 2, 2), (1, 1, 3), (5, 7, 9))),
        *(((1, 2, 2, 3, width), (2, 2, 3), (1, 1, 2), (0, 1, 1)) for width in WIDTHS),
        *(((1, channels, 2, 4, 5), (2, 2, 2), (2, 2, 2), (0, 0, 0)) for channels in CHANNELS),
        (VOLUME, (4, 4, 5), (3, 3, 5), (2, 2, 2)),
        (VOLUME, (3,), (2,), (1,)),
        (VOLUME, (2, 2, 3), (), (1, 0, 1)),
        ((2, 1, 1, 1), (1,), (1,), (0,)),
    ],
    [
        ((2, 5, 9, 27, 29), (3, 3, 3), (2, 2, 2), (1, 1, 1)),
        ((1, 2, 9, 17, 67), (9, 17, 33), (1, 1, 16), (0, 0, 0)),
        ((4099, 2, 2, 2), (2, 2, 2), (1, 1, 1), (0, 0, 0)),
    ],
    [((2, 32, 16, 56, 56), (3, 3, 3), (2, 2, 2), (1, 1, 1))],
    [
        (VOLUME, (2, 0, 2), (1,), (0,)),
        (VOLUME, (2,), (0, 1, 1), (0,)),
        (VOLUME, (2,), (1,), (0, 0, -1)),
        (VOLUME, (2,), (1,), (0, 2, 0)),
        (VOLUME, (2, 2), (1,), (0,)),
    ],
)
SLIDING = {2: _ON_IMAGES, 3: _ON_VOLUMES}  # by the number of spatial axes

# A shape, and the spatial extents of the output.
ADAPTIVE = {
    2: Calls(
        [(IMAGE, (3, 4)), ((3, 5, 67), (1, 1)), ((1, 17, 8, 8), (4, 2))],
        [
            *((IMAGE, counts) for counts in ((1, 1), (7, 9), (1, 9), (6, 8), (9, 20))),
            *(((1, 2, 2, width), (1, 3)) for width in WIDTHS),
            *(((1, channels, 4, 4), (1, 1)) for channels in CHANNELS),
        ],
        [((2, 512, 7, 7), (1, 1)), ((1, 2, 128, 256), (1, 1)), ((2, 3, 57, 59), (7, 7))],
        [((64, 2048, 7, 7), (1, 1))],
        [(IMAGE, (0, 2)), (IMAGE, (2,)), ((2, 0, 7, 9), (2, 2))],
    ),
    3: Calls(
        [(VOLUME, (2, 3, 4)), ((3, 2, 3, 67), (1, 1, 1)), ((1, 17, 4, 4, 4), (2, 4, 1))],
        [
            *((VOLUME, counts) for counts in ((1, 1, 1), (5, 7, 9), (2, 7, 9), (1, 1, 9), (4, 6, 8), (6, 9, 11))),
            *(((1, 2, 2, 2, width), (1, 1, 3)) for width in WIDTHS),
            *(((1, channels, 2, 4, 4), (1, 1, 1)) for channels in CHANNELS),
        ],
        [((1, 3, 9, 23, 67), (1, 2, 1)), ((1, 2, 16, 32, 64), (1, 1, 1)), ((2, 130, 3, 7, 7), (2, 3, 3))],
        [((8, 512, 8, 14, 14), (1, 7, 7))],
        [(VOLUME, (2, 0, 2)), (VOLUME, (2, 2)), ((2, 0, 5, 7, 9), (2, 2, 2))],
    ),
}


def undilated(count: int) -> Calls:
    """`SLIDING` with a dilation, which is always 1 in a valid call."""
    calls = SLIDING[count].each(lambda *call: (*call, (1,) * len(call[1])))
    return calls._replace(wrong=[*calls.wrong, (*calls.smoke[0][:4], (0,) * count)])


def dilated(count: int) -> Calls:
    calls, (x, kernel, stride, padding) = undilated(count), SLIDING[count].smoke[0]
    more = [(x, kernel, stride, padding, (1, 2, 3)[-count:]), (x, (2,), (1,), (1,), (2,))]
    return calls._replace(standard=[*calls.standard, *more])


def sliding_gradients(count: int, calls: Calls) -> Calls:
    """From forward calls, with or without a dilation: the output's shape, the input's, the window, and `ceilMode`.

    The two modes take turns. A call that is wrong gets the output of the everyday one.
    """

    def gradient(turn: int, call: Inputs, sound: Inputs) -> Inputs:
        (x, *window), ceil = sound, bool(turn % 2)
        return (x[:-count] + window_of(count, *window).positions(x[-count:], ceil), *call, ceil)

    *right, wrong = calls
    sound = Calls(*([gradient(turn, call, call) for turn, call in enumerate(level)] for level in right))
    return sound._replace(wrong=[gradient(0, call, calls.smoke[0]) for call in wrong])


def adaptive_gradients(count: int) -> Calls:
    def gradient(x: Shape, counts: Shape) -> Inputs:
        return x[:-count] + counts, x

    return ADAPTIVE[count].each(gradient)
