"""How one reading of an operator turns inputs into an output: convert, apply the formula, round once, cast."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.rulebook import result_dtype
from aclnn_cts.cases.model.convert import beyond_range, computable, convert, has_no_integer
from aclnn_cts.cases.model.dtypes import KIND, NUMPY, REAL_PART, SMALL_DTYPES, Array
from aclnn_cts.oracles.operators.definition import Dtypes, Leeway, LeftOpen, Operator, Partial, bound, either
from aclnn_cts.oracles.reference.stepwise import in_steps

COARSEST_FIRST = ("BFLOAT16", "FLOAT16", "FLOAT", "DOUBLE")
_WIDE = {"float": np.float64, "complex": np.complex128, "bool": np.int8}
_BY_WAY_OF = {"FLOAT16": "FLOAT", "BFLOAT16": "FLOAT", "COMPLEX32": "COMPLEX64"}


class Reading(NamedTuple):
    """One way to compute a call: the documents' own, a second that they allow, or a known deviation's."""

    compute: str
    variant: str = ""  # a key of `Operator.variants`
    name: str = ""  # shown where the documents allow several
    wide_scalars: bool = False  # scalars keep their own precision instead of being rounded to the compute dtype
    rounds_twice: bool = False  # whatever becomes a 16-bit float passes through FLOAT

    def convert(self, values: Array, dtype: str) -> Array:
        if self.rounds_twice and dtype in _BY_WAY_OF:
            values = convert(values, _BY_WAY_OF[dtype])
        return convert(values, dtype)


def may_stay_wide(operator: Operator, position: int, compute: str) -> bool:
    """The tables settle what becomes of an exact operator's operands; nothing settles the other scalars."""
    if operator.traits.input(position).part == "operand" and operator.traits.exact:
        return False
    return KIND[compute] in ("float", "complex") or (KIND[compute] == "int" and not operator.traits.exact)


class Method:
    """One operator, reading and choice of dtypes. Arguments are arrays of rank 1 or more, or plain values.

    Call its methods with numpy's floating-point warnings off.
    """

    def __init__(self, operator: Operator, reading: Reading, dtypes: Dtypes, scalars: tuple[bool, ...]) -> None:
        compute, self.dtypes, self._convert = reading.compute, dtypes, reading.convert
        self.result = result_dtype(operator.traits, compute) or dtypes.output
        self._formula = bound(operator.variants.get(reading.variant, operator.reference), dtypes)
        self._leeway = operator.leeway and bound(operator.leeway, dtypes)
        self._written = (self._formula, *(bound(formula, dtypes) for formula in operator.as_written))
        # A complex product or power mixes the parts, and may round even beside 1.
        self._exact_where = operator.exact_where if KIND[compute] == "float" else None
        self._exact = operator.traits.exact and (operator.exact_on_complex or KIND[compute] != "complex")
        floats = [REAL_PART.get(dtype, dtype) for dtype in (self.result, dtypes.output)]
        self.floats = tuple(dtype for dtype in COARSEST_FIRST if dtype in floats)  # that the result passes through
        tolerant = not self._exact and all(dtype in COARSEST_FIRST for dtype in floats)
        self.accuracy = self.floats[0] if tolerant else ""
        masks = [operator.traits.input(position).part == "mask" for position in range(len(scalars))]
        self._converters = [
            None
            if dtype is None
            else partial(convert, dtype="BOOL")
            if masks[position]
            else self._converter(
                dtype, reading.wide_scalars and scalars[position] and may_stay_wide(operator, position, compute)
            )
            for position, dtype in enumerate(dtypes.inputs)
        ]
        self._truncated = [
            position
            for position, dtype in enumerate(dtypes.inputs)
            if dtype and KIND[compute] == "int" and KIND[dtype] in ("float", "complex") and not masks[position]
        ]
        # No page says what complex arithmetic makes of an infinite or NaN part.
        self._finite_only = not self._exact and KIND[self.result] == KIND[compute] == "complex"

    def _converter(self, dtype: str, stays_wide: bool) -> Callable[[Array], Array]:
        target = self.dtypes.compute
        if stays_wide and (KIND[target] != "int" or KIND[dtype] == "float"):
            target = "COMPLEX128" if KIND[target] == "complex" else "DOUBLE"
        wide = None if self._exact else _WIDE.get(KIND[target])
        if dtype == target and target not in ("COMPLEX32", *SMALL_DTYPES):
            return computable if wide is None else methodcaller("astype", wide, copy=False)
        if wide is None:
            return lambda values: computable(self._convert(values, target))
        if target == "COMPLEX32" or target in SMALL_DTYPES:
            return lambda values: computable(self._convert(values, target)).astype(wide)
        return lambda values: self._convert(values, target).astype(wide, copy=False)

    def prepared(self, arguments: Sequence[Any]) -> list[Any]:
        return [arg if each is None else each(arg) for each, arg in zip(self._converters, arguments, strict=True)]

    def _stored(self, values: Array) -> tuple[Array, Array | None]:
        """In the output's dtype, and where a number had nothing to become."""
        lost = None
        for dtype in (self.result, self.dtypes.output):
            if values.dtype != NUMPY[dtype]:
                lost = either(lost, beyond_range(values, dtype))
                values = self._convert(values, dtype)
        return values, lost

    def evaluate(self, arguments: Sequence[Any]) -> Partial:
        """The values have the output's dtype, and a shape that broadcasts to the output's. Raises `LeftOpen`."""
        prepared = self.prepared(arguments)
        try:
            answer = self._formula(*prepared)
        except TypeError:
            if KIND[self.dtypes.compute] != "complex":
                raise
            raise LeftOpen("the formula meets complex numbers") from None
        raw, unsettled, open_sign, exact = answer if isinstance(answer, Partial) else (answer, None, None, False)
        values, lost = self._stored(raw)
        unsettled = either(unsettled, lost)
        for position in self._truncated:
            unsettled = either(unsettled, has_no_integer(arguments[position], self.dtypes.compute))
        if self._finite_only:
            for array in (computable(values), *prepared):
                unsettled = either(unsettled, ~np.isfinite(array) if isinstance(array, np.ndarray) else None)
        return Partial(values, unsettled, open_sign, exact or not self.accuracy)

    def stepwise(self, arguments: Sequence[Any]) -> Iterator[Partial]:
        """What the formula may give, in the output's dtype, if each of its steps is rounded."""
        working = self.dtypes._replace(compute=REAL_PART.get(self.dtypes.compute, self.dtypes.compute)).working()
        for values, unsettled in in_steps(self._written, self.prepared(arguments), working):
            yield Partial(self._stored(values)[0], unsettled)

    @property
    def has_exact_elements(self) -> bool:
        return self._exact_where is not None and bool(self.accuracy)

    def exact_elements(self, arguments: Sequence[Any]) -> Array:
        return np.asarray(self._exact_where is not None and self._exact_where(*self.prepared(arguments)))

    @property
    def has_leeway(self) -> bool:
        return self._leeway is not None or (not self._exact and KIND[self.dtypes.output] == "int")

    def leeway(self, arguments: Sequence[Any]) -> Leeway:
        """With the other results in the output's dtype."""
        prepared = self.prepared(arguments)
        also, steps, passing = self._leeway(*prepared) if self._leeway else Leeway()
        if not self._exact and KIND[self.dtypes.output] == "int":
            answer = self._formula(*prepared)
            raw = answer.values if isinstance(answer, Partial) else answer
            # No page says how a fractional result becomes an integer.
            also += (np.floor(raw), np.ceil(raw)) if raw.dtype.kind == "f" and KIND[self.result] == "int" else ()
        return Leeway(tuple(self._stored(np.asarray(other))[0] for other in also), steps, passing)


@lru_cache(maxsize=4096)
def method_for(
    operator: Operator, reading: Reading, inputs: tuple[str | None, ...], scalars: tuple[bool, ...], output: str
) -> Method:
    return Method(operator, reading, Dtypes(reading.compute, inputs, output), scalars)
