"""The choice of each token's experts. Where scores are too close to tell apart, either choice is right."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.answers import confirm
from aclnn_cts.oracles.operators.definition import LeftOpen, torch_gradients
from aclnn_cts.oracles.operators.pointwise.activation import softplus
from aclnn_cts.oracles.operators.quantised.parts.gates import sigmoid
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.roles.data import below, spread_over
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, alike, by_slot
from aclnn_cts.oracles.operators.transformer.roles.steps import ACCURACY, total
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, Chosen, changed, versions, within

_SOFTMAX, _SIGMOID, _ROOT_SOFTPLUS = range(3)
_MOST_EXPERTS, _MOST_HASHED, _MOST_CHOSEN = 2048, 64, 1024


def _scores(x: Array, norm: int) -> Inexact:
    if not np.isfinite(x).all():
        raise LeftOpen("a score is not finite")
    if norm == _SIGMOID:
        return sigmoid(exactly(x))
    powers = np.exp(x - x.max(-1, keepdims=True))
    values = np.sqrt(softplus(x)) if norm == _ROOT_SOFTPLUS else powers / powers.sum(-1, keepdims=True)
    return Inexact(values, ACCURACY * values)


def _at(x: Inexact, places: Array) -> Inexact:
    return x.moved(lambda each: np.take_along_axis(each, places, -1))


def _best(values: Array, k: int) -> Array:
    return np.argsort(-values, -1, kind="stable")[..., :k]


def _marked(places: Array, count: int) -> Array:
    marks = np.zeros((*places.shape[:-1], count), bool)
    np.put_along_axis(marks, places, True, -1)
    return marks


def _among_best(experts: Array, scores: Inexact, rivals: Array | bool = True) -> Array:
    """No rival that was left out surely beats one that was chosen. No page says in what order they come."""
    count = scores.values.shape[-1]
    confirm((experts >= 0) & (experts < count), "an expert is out of range")
    chosen = _marked(experts, count)
    confirm(chosen.sum(-1) == experts.shape[-1], "a token has an expert twice")
    weakest = np.where(chosen, scores.values + scores.error, np.inf).min(-1, keepdims=True)
    confirm(chosen | ~np.asarray(rivals) | (scores.values - scores.error <= weakest), "a better expert is left out")
    return experts


def _group_scores(scores: Inexact, v: Call) -> Inexact:
    grouped = scores.moved(lambda each: each.reshape(len(each), v.groups, -1))
    values = np.sort(grouped.values, -1)[..., -1 - v.select :].sum(-1)
    return Inexact(values, (1 + v.select) * (grouped.error.max(-1) + grouped.unit * np.abs(values)))


def _usual_choice(scores: Inexact, v: Call) -> Array:
    kept = _marked(_best(_group_scores(scores, v).values, v.kept), v.groups)
    return _best(np.where(np.repeat(kept, v.x.shape[1] // v.groups, -1), scores.values, -np.inf), v.k)


def _permitted_choice(experts: Array, scores: Inexact, v: Call) -> Array:
    """The groups that were kept are not shown. They include those that are used, and those that surely win."""
    confirm((experts >= 0) & (experts < v.x.shape[1]), "an expert is out of range")
    groups, size = _group_scores(scores, v), v.x.shape[1] // v.groups
    low, high = groups.values - groups.error, groups.values + groups.error
    highs = np.pad(np.sort(high, -1), ((0, 0), (1, 0)), constant_values=-np.inf)
    used, sure = _marked(experts // size, v.groups), low > highs[:, -v.kept - 1, None]
    confirm(~used | (high >= np.sort(low, -1)[:, -v.kept, None]), "an expert is from a group that is not kept")
    confirm((used | sure).sum(-1) <= v.kept, "the experts are from too many groups")
    return _among_best(experts, scores, np.repeat(used | sure, size, -1))


def _gated(v: Call, c: Call, by_all: bool = False) -> Answers | Chosen:
    scores = _scores(v.x, v.norm)

    def answers(experts: Array) -> Answers:
        y = _at(scores, experts)
        if v.norm != _SOFTMAX or v.renorm:
            y = y / (total(scores if by_all and not _is_hashed(c) else y) + v.eps)
        return {"y": (y * v.factor).answer(), "experts": experts, "scores": scores.answer() if v.shown else None}

    if _is_hashed(c):
        return answers(within(v.table[within(v.ids, len(v.table), "an id")], v.x.shape[1], "an expert"))
    biased = scores + v.bias
    return Chosen(_usual_choice(biased, v), answers, lambda seen: _permitted_choice(seen.experts, biased, v))


def _is_hashed(c: Call) -> bool:
    return c.ids is not None and c.table is not None


def _torch_choice(t: Any, scores: Any, v: Call, best: int) -> Any:
    """A group counts with the sum of its `best` scores."""
    grouped = scores.unflatten(-1, (v.groups, -1))
    kept = grouped.topk(best).values.sum(-1).topk(v.kept).indices
    dropped = t.ones(grouped.shape[:2], dtype=t.bool).scatter(1, kept, False)
    return grouped.masked_fill(dropped[..., None], -t.inf).flatten(1).topk(v.k).indices


def _torch_gated(t: Any, v: Call, c: Call) -> Answers:
    x = v.x.float()
    scores = {0: x.softmax(-1), 1: x.sigmoid(), 2: t.nn.functional.softplus(x).sqrt()}[v.norm]
    if v.ids is not None and v.table is not None:
        experts = v.table[v.ids.long()].long()
    else:
        experts = _torch_choice(t, scores if v.bias is None else scores + v.bias, v, 1 + bool(v.select))
    y = scores.gather(1, experts)
    y = y / (y.sum(-1, keepdim=True) + v.eps) if v.norm or v.renorm else y
    return {"y": y * v.factor, "experts": experts, "scores": scores if v.shown else None}


def _check(c: Call) -> Answers:
    alike(c.x, c.y)
    tokens, count = c.x.shape
    need(c.x.size and count <= _MOST_EXPERTS, "x is empty, or has too many experts")
    need(c.bias is None or c.bias.shape == (count,), "bias does not have one value for each expert")
    need(1 <= c.kept <= c.groups and count % c.groups == 0, "the groups do not divide up the experts")
    size = count // c.groups
    need(c.select in (0, 1) and size > c.select, "groupSelectMode does not suit the groups")
    need(32 * blocks(size, 32) * c.groups <= _MOST_EXPERTS, "the aligned groups are too large")
    need(1 <= c.k <= size * c.kept, "k is out of range")
    need(c.norm in range(3 if c.product == "950" else 2), "the product lacks this normType")
    need(c.norm != _SOFTMAX or c.renorm in (0, 1), "renorm is neither 0 nor 1")
    if _is_hashed(c):
        need(c.ids.shape == (tokens,) and c.table.shape[1:] == (c.k,), "the ids or their table do not fit")
        need(c.k <= _MOST_HASHED and c.groups in (c.kept, count), "a table cannot choose so many, or by groups")
    return {"y": (tokens, c.k), "experts": (tokens, c.k), "scores": c.x.shape if c.shown else Unused(c.x.shape)}


def _draft(x: Shape, k: int, groups: Shape = (1, 1, 0), norm: int = _SOFTMAX, **more: Any) -> Draft:
    usual = {"renorm": 0, "shown": False, "factor": 1.0, "eps": 1e-20}
    return {
        "x": x,
        "k": k,
        **dict(zip(("kept", "groups", "select"), groups, strict=True)),
        "norm": norm,
        **usual,
        **more,
    }


def _drafts(c: Call) -> Drafts:
    usual = [
        _draft((5, 64), 6, (2, 4, 1), _SIGMOID, bias=(64,), shown=True, factor=2.5),
        _draft((12, 128), 8, renorm=1),
        _draft((3, 60), 4, shown=True),
        _draft((7, 256), 8, (4, 8, 1), _SIGMOID, bias=(256,), factor=2.5),
        _draft((7, 160), 6, (3, 8, 0), factor=16.0),
        _draft((5, 35), 5, (2, 7, 0), _SIGMOID, eps=0.25),
        _draft((5, 24), 12, (2, 4, 1), bias=(24,), renorm=1),
        _draft((4, 33), 3, norm=_ROOT_SOFTPLUS, bias=(33,), shown=True),
        *(_draft((3, count), min(count, 9), norm=count % 2) for count in (1, 2, 31, 65, 384, 2048, 2049)),
        _draft((1, 8), 2, (8, 8, 0)),
        *(_draft((5, 32), 4, norm=norm, ids=(5,), table=(11, 4), factor=1.5) for norm in range(3)),
        _draft((5, 32), 4, (2, 4, 0), ids=(5,), table=(11, 4)),
        *(_draft((5, 32), k, groups) for k, groups in ((0, (1, 1, 0)), (9, (1, 4, 0)), (2, (5, 4, 0)), (2, (1, 5, 0)))),
    ]
    large = [_draft((1025, 16), 2, renorm=1), _draft((131, 256), 8, (4, 8, 1), _SIGMOID, bias=(256,))]
    return Drafts(usual, large, [_draft((8193, 256), 8, (4, 8, 1), _SIGMOID, bias=(256,), shown=True)])


def _kernels(kernel: Kernel, c: Call) -> Iterator[Draft]:
    """Models with a bias take the sigmoid. Their groups do not show."""
    given, k = by_slot(kernel.inputs, "x bias ids table"), by_slot(kernel.outputs, "y").y.shape[-1]
    yield _draft(given.x.shape, k, norm=_SIGMOID if given.bias else _SOFTMAX) | vars(given)


def _softmax_kernels(kernel: Kernel, c: Call) -> Iterator[Draft]:
    yield {**vars(by_slot(kernel.inputs, "x finished")), "k": by_slot(kernel.outputs, "y").y.shape[-1]}


def _bias(filling: Filling, c: Call) -> Array:
    """As large as the scores, so that both decide."""
    return np.asarray((2 * filling.chance - 1) / (4 if c.norm else filling.chance.size))


def _check_softmax(c: Call) -> Answers:
    alike(c.x, c.y)
    count, chosen = c.x.shape[-1], (*c.x.shape[:-1], c.k)
    need(c.finished is None or c.finished.shape == c.x.shape[:-1], "finished does not have a flag for each row")
    need(0 <= c.k <= min(count, _MOST_CHOSEN) and c.renorm in (0, 1), "k or renorm is out of range")
    need(c.product != "950" or c.api.endswith("V2") or 1 <= count <= _MOST_EXPERTS, "there are too many experts")
    if c.product == "310p":
        need(len(chosen) == 2 and count % 16 == 0 and count <= 256 and not c.finished, "the product lacks this call")
    stated(c.k and c.x.size)
    return {"y": chosen, "experts": chosen, "rows": chosen, "scores": c.x.shape if c.shown and not c.renorm else None}


def _softmax_drafts(c: Call) -> Drafts:
    usual: list[Draft] = [
        {"x": (5, 32), "k": 4, "finished": (5,)},
        {"x": (3, 64), "k": 6, "renorm": 1},
        {"x": (2, 3, 17), "k": 2, "shown": True},
        {"x": (7, 16), "k": 2},
        {"x": (2, 3, 60), "k": 4, "finished": (2, 3)},
        {"x": (6, 9), "k": 9, "renorm": 1, "finished": (6,)},
        *({"x": (3, count), "k": min(count, 8)} for count in (1, 2, 33, 128, 256, 257, 2048)),
        *({"x": (2, 1100), "k": k} for k in (1, 1024, 1025, -1)),
        {"x": (3, 8), "k": 9},
        {"x": (3, 8), "k": 2, "renorm": 2},
    ]
    return Drafts(usual, [{"x": (tokens, 16), "k": 2} for tokens in (1024, 1025, 2048)], [{"x": (16385, 128), "k": 8}])


def _softmax_gated(v: Call, c: Call) -> Chosen:
    count, scores = v.x.shape[-1], _scores(v.x, _SOFTMAX)
    ranked = exactly(v.x) if v.renorm else scores.perhaps_in("FLOAT16") if c.product == "310p" else scores
    usual = _best(v.x, v.k)
    done = np.zeros(usual.shape, bool) | (False if v.finished is None else v.finished[..., None] != 0)
    rows = np.arange(usual.size).reshape(v.k, -1).T * (c.product != "310p") if v.x.ndim == 2 else None

    def answers(experts: Array) -> Answers:
        y = _scores(np.take_along_axis(v.x, experts, -1), _SOFTMAX) if v.renorm else _at(scores, experts)
        shown = scores.answer() if v.shown and not v.renorm else None
        return {
            "y": y.open_where(done).answer(),
            "experts": np.where(done, count, experts),
            "rows": rows,
            "scores": shown,
        }

    return Chosen(usual, answers, lambda seen: _among_best(np.where(done, usual, seen.experts), ranked))


def _torch_softmax_gated(t: Any, v: Call, c: Call) -> Answers:
    scores = v.x.float().softmax(-1)
    y, experts = (v.x.float() if v.renorm else scores).topk(v.k)
    if v.finished is not None:
        experts = experts.masked_fill(v.finished[..., None], v.x.shape[-1])
    rows = t.arange(experts.numel()).reshape(v.k, -1).T.reshape(experts.shape) * (c.product != "310p")
    return {"y": y.softmax(-1) if v.renorm else y, "experts": experts, "rows": rows, "scores": scores}


def _check_gradient(c: Call) -> Answers:
    alike(c.grad, c.out)
    (tokens, count), k = c.scores.shape, c.grad.shape[1]
    need(c.grad.shape == c.experts.shape == (tokens, k) and tokens, "gradY and expertIdx do not fit xNorm")
    need(2 <= count <= _MOST_EXPERTS and 1 <= k <= count, "there are too many or too few experts")
    need(c.norm == _SIGMOID, "normType is not 1")
    stated(c.renorm in (0, 1))
    return {"out": c.scores.shape}


def _gradient_drafts(c: Call) -> Drafts:
    def draft(tokens: int, count: int, k: int, factor: float = 1.0, eps: float = 1e-20, norm: int = 1) -> Draft:
        tensors = {"scores": (tokens, count), "grad": (tokens, k), "experts": (tokens, k)}
        return {**tensors, "renorm": tokens % 2, "norm": norm, "factor": factor, "eps": eps}

    usual = [draft(5, 32, 4, 2.5), draft(4, 17, 3, eps=0.25), draft(3, 256, 8), draft(3, 2, 2), draft(2, 2048, 33)]
    return Drafts(
        [*usual, draft(3, 9, 1, eps=0.5), draft(3, 8, 2, norm=0)], [draft(1025, 16, 2)], [draft(8193, 256, 8)]
    )


def _gradient(v: Call, c: Call) -> Answers:
    experts = within(v.experts, v.scores.shape[1], "an expert")
    chosen, grad = _at(exactly(v.scores), experts), exactly(v.grad) * v.factor
    whole = total(chosen) + v.eps
    terms = (grad - total(chosen / whole * grad)) / whole * chosen * (-chosen + 1)
    values, error, where = (
        np.zeros(v.scores.shape),
        np.zeros(v.scores.shape),
        (np.arange(len(experts))[:, None], experts),
    )
    np.add.at(values, where, terms.values)
    np.add.at(error, where, terms.error)
    return {"out": Inexact(values, error).answer()}


def _torch_gradient(t: Any, v: Call, c: Call) -> Answers:
    def forward(x: Any) -> Any:
        chosen = x.sigmoid().gather(1, v.experts.long())
        return v.factor * chosen / (chosen.sum(-1, keepdim=True) + v.eps)

    return {"out": torch_gradients(t, forward, v.grad, v.scores.double().logit())[0]}


def _check_fused(c: Call) -> Answers:
    alike(c.x, c.bias)
    (tokens, count), settings = c.x.shape, (c.groups, c.kept, c.best, c.k)
    need(c.bias.shape == (count,) and min(settings) > 0 and c.act == 0, "addNum does not fit, or an attribute is 0")
    need(count % c.groups == 0 and c.kept <= c.groups <= 256 and c.k <= count <= 1024, "the groups or topK do not fit")
    need(c.best <= count // c.groups, "topN is larger than a group")
    # The page does not say which of an expert's copies a mapping takes.
    stated(tokens and c.k <= c.kept * count // c.groups and not (c.mapped or c.copies or c.mapping))
    return dict.fromkeys(("y", "experts"), (tokens, c.k))


def _fused_drafts(c: Call) -> Drafts:
    def draft(x: Shape, *settings: int, normed: bool = True) -> Draft:
        usual = {"x": x, "bias": x[1:], "act": 0, "normed": normed, "factor": 2.5, "mapped": False}
        return usual | dict(zip(("groups", "kept", "best", "k"), settings, strict=True))

    usual = [draft((5, 64), 4, 2, 2, 6), draft((7, 256), 8, 4, 2, 8, normed=False), draft((3, 35), 5, 2, 1, 9)]
    usual += [
        draft((4, 1024), 256, 9, 3, 16),
        draft((1, 8), 1, 1, 8, 8),
        draft((3, 35), 4, 2, 1, 2),
        draft((3, 8), 4, 2, 3, 2),
    ]
    return Drafts(usual, [draft((1025, 16), 2, 1, 2, 2)], [draft((8193, 256), 8, 4, 2, 8)])


def _fused(v: Call, c: Call) -> Chosen:
    scores, own = _scores(v.x, _SIGMOID), changed(v, select=v.best - 1)
    biased = scores + v.bias

    def answers(experts: Array) -> Answers:
        y = _at(scores, experts)
        return {"y": (y / total(y) * v.factor if v.normed else y).answer(), "experts": experts}

    return Chosen(_usual_choice(biased, own), answers, lambda seen: _permitted_choice(seen.experts, biased, own))


def _torch_fused(t: Any, v: Call, c: Call) -> Answers:
    scores = v.x.float().sigmoid()
    experts = _torch_choice(t, scores + v.bias, v, v.best)
    y = scores.gather(1, experts)
    return {"y": y / y.sum(-1, keepdim=True) * v.factor if v.normed else y, "experts": experts}


_SETTINGS = "k kept groups select renorm norm shown factor eps y experts scores"
OPERATORS = (
    *versions(
        ByRole(
            "experts",
            _check,
            _drafts,
            {
                "bias": _bias,
                "ids": below(lambda c: c.table.shape[0]),
                "table": lambda filling, c: spread_over(filling.chance, c.x.shape[1]),
            },
            kernels=_kernels,
        ),
        _gated,
        _torch_gated,
        {"MoeGatingTopK": f"x bias {_SETTINGS}", "MoeGatingTopKV2": f"x bias ids table {_SETTINGS}"},
        # The formula divides by the sum of all scores; those for a table and for the gradient, by that of the chosen.
        readings={"sum-of-all": lambda v, c: _gated(v, c, by_all=True)},
    ),
    *versions(
        ByRole(
            "experts", _check_softmax, _softmax_drafts, implied={"renorm": 0, "shown": False}, kernels=_softmax_kernels
        ),
        _softmax_gated,
        _torch_softmax_gated,
        {
            "MoeGatingTopKSoftmax": "x finished k y experts rows",
            "MoeGatingTopKSoftmaxV2": "x finished k renorm shown y experts scores",
        },
    ),
    *versions(
        ByRole(
            "experts",
            _check_gradient,
            _gradient_drafts,
            {
                "scores": lambda filling, c: 0.02 + 0.96 * filling.chance,
                "experts": lambda filling, c: spread_over(filling.chance, c.scores.shape[1]),
            },
            lead="grad",
        ),
        _gradient,
        _torch_gradient,
        {"MoeGatingTopKBackward": "scores grad experts renorm norm factor eps out"},
    ),
    *versions(
        ByRole("experts", _check_fused, _fused_drafts, {"bias": _bias}, {"norm": _SIGMOID}),
        _fused,
        _torch_fused,
        {"MoeFusedTopk": "x bias copies mapping groups kept best k act normed factor mapped y experts"},
    ),
)
