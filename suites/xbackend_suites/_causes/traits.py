"""The traits of a fault: of its call, its input and its outcome. Causes and severities follow from them."""

import cmath
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._model.call import Call
from .._model.concrete import ConcreteCall
from .._model.dtypes import INEXACT, INTEGERS, Array, limits, real_dtype
from .._model.fills import Fill
from .._model.nests import leaves
from .symptom import wrong_element

Trait = Literal[
    # The call
    "value",  # the check is of results: correctness or invariance
    "gradient",
    "forward",  # a jvp, or one of a jvp
    "second-order",
    "partial",  # an input is frozen, or a result unused
    "scalar",  # a Python number stands where a tensor could
    "mixed",  # the operands' dtypes differ
    "view",
    "compiled",
    "invalid",  # the right result is an error
    # The input
    "empty",  # an argument or a result has no elements
    "not-finite",  # NaN or inf, other than a mask's −inf
    "masked",
    "signed-zero",
    "zero",
    "kink",
    "long",  # an axis is long enough for a 16-bit sum to stall
    "large",  # a square overflows
    "small",  # a square underflows
    "extreme",  # an argument, or an elementwise op's result or derivative, is near overflow or underflow
    # The outcome
    "wrong",
    "raised",
    "died",  # a crash or a hang
    "slight",  # the worst element has three digits right
    "overflowed",  # it is NaN or inf, and should be finite
]
EDGE: frozenset[Trait] = frozenset({"empty", "not-finite", "signed-zero", "extreme", "invalid"})

_OUTCOMES: dict[str, Trait] = {"fail": "wrong", "error": "raised", "crash": "died", "timeout": "died"}
# In these, −inf and the like mask an element out.
_MASKING_OPS = ("softmax", "log_softmax", "logsumexp", "logcumsumexp", "cross_entropy")
_MASK = -1e9
_LONG = 256
# float16 has so short a range that ordinary draws leave it now and then, so there a share of them must.
_ORDINARY = {"float16": (2.0**-12, 2.0**13)}
_USUALLY_ORDINARY = (2.0**-32, 2.0**32)
_FLOAT16_SHARE = 0.01
_MOST_ELEMENTS_FOR_REFERENCE = 100_000


@dataclass(frozen=True)
class Fault:
    call: Call
    status: str
    message: str
    seed: int = 0

    @cached_property
    def dtypes(self) -> frozenset[str]:
        return frozenset(
            [self.call.dtype, *[x.dtype for x in self.call.inputs if x.dtype and not x.auxiliary]]
        )

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [array.shape for array in self.arrays]

    @property
    def rank(self) -> int:
        return max(map(len, self.shapes), default=0)

    @property
    def most_terms(self) -> int:
        """At a guess, how many terms the longest sum can have."""
        return max([*[x.size for x in self.arrays], *self._counts], default=0)

    @cached_property
    def _counts(self) -> list[int]:
        """The sizes of its whole-number options, such as a shape or an offset."""
        has_scalars = self._concrete is not None and self._concrete.scalars
        numbers = leaves(dict(self.call.kwargs) if has_scalars else self.call.arguments)
        return [abs(number) for number in numbers if type(number) is int]

    @property
    def arrays(self) -> list[Array]:
        """The tensors' values, in the widest dtype of their kind."""
        return self._concrete.wide if self._concrete else []

    @property
    def relative_gap(self) -> float:
        """Of the worst element from the right value: up to 2."""
        element = wrong_element(self.message)
        return element.relative_gap if element else 2

    @cached_property
    def _concrete(self) -> ConcreteCall | None:
        with _tolerating_user_code():
            return ConcreteCall.draw(self.call, self.seed)
        return None

    @cached_property
    def traits(self) -> frozenset[Trait]:
        found = {*self._of_call(), *self._of_outcome()}
        with _tolerating_user_code(), np.errstate(all="ignore"):
            for trait in _of_input(self._concrete) if self._concrete else ():
                found.add(trait)
        return frozenset(found)

    def _of_call(self) -> Iterator[Trait]:
        call, gradient = self.call, self.call.check == "gradient"
        has: dict[Trait, Any] = {
            "value": not gradient,
            "gradient": gradient,
            "forward": gradient and call.derivative.startswith("jvp"),
            "second-order": gradient and "-of-" in call.derivative,
            "partial": gradient and (call.used or any(source.frozen for source in call.inputs)),
            "mixed": len(self.dtypes) > 1,
            "view": any(source.view for source in call.inputs),
            "compiled": call.state == "compiled",
            "invalid": call.raises,
            "kink": call.at_kink,
            "signed-zero": call.signed_zeros,
            "empty": any(0 in shape for shape in self.shapes),
            "long": any(length > _LONG for length in [*leaves(self.shapes), *self._counts]),
            "extreme": any(count >= 2**31 for count in self._counts),
        }
        return (trait for trait, holds in has.items() if holds)

    def _of_outcome(self) -> Iterator[Trait]:
        yield _OUTCOMES[self.status]
        if element := wrong_element(self.message):
            got, expected = element.numbers
            if element.is_slight:
                yield "slight"
            if cmath.isfinite(expected) and not cmath.isfinite(got):
                yield "overflowed"


def _tolerating_user_code() -> contextlib.suppress:
    """A user's fill or reference may raise. That is the case's own error, and tells nothing of its input."""
    return contextlib.suppress(Exception)


def _of_input(concrete: ConcreteCall) -> Iterator[Trait]:
    call = concrete.call
    for place, (operand, values) in enumerate(zip(concrete.operands, concrete.wide, strict=True)):
        may_mask = place > 2 if call.op == "attention" else call.op in _MASKING_OPS
        if may_mask and values.dtype.kind == "f" and (masked := _masked(values)).any():
            yield "masked"
            values = values[~masked]
        if not operand.source.auxiliary:
            found = set(_of_values(values, operand.dtype))
            # An activation of some hundreds is ordinary in float16, but not as the argument of a function.
            if call.spec.elementwise and "large" in found:
                yield "extreme"
            yield from found
    if call.check == "gradient" and isinstance(call.cotangent.values, Fill):
        some = replace(call.cotangent, shape=(8,), view=None).draw(np.random.default_rng(0), "float32", {})
        if not np.isfinite(some.array).all():
            yield "not-finite"
    if concrete.scalars:
        yield "scalar"
    # An op that makes a tensor has numbers for operands.
    makes_tensor = call.op.endswith("_like") or not concrete.operands
    for number in call.args if makes_tensor else concrete.scalars:
        if type(number) in (int, float, complex):
            yield from _of_values(np.array(number * 1.0), call.dtype)
    # This runs outside the workers, so it calls no reference that is a user's, or may be slow.
    cheap = sum(x.size for x in concrete.wide) <= _MOST_ELEMENTS_FOR_REFERENCE
    if call.raises is None and call.custom is None and cheap:
        yield from _of_results(concrete)


def _masked(values: Array) -> Array:
    """Only beside ordinary values is a very negative one a mask."""
    masked: Array = values <= _MASK
    rest = abs(values[~masked])
    return masked & bool(rest.size and (rest < -_MASK).all())


def _of_values(values: Array, dtype: str) -> Iterator[Trait]:
    sizes = abs(values * 1.0)
    if (sizes == 0).any():
        yield "zero"
    if not np.isfinite(sizes).all():
        yield "not-finite"
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if dtype in INEXACT:
        if values.dtype.kind == "f" and np.signbit(values[values == 0]).any():
            yield "signed-zero"
        if (sizes > float(limits(dtype).max) ** 0.5).any():
            yield "large"
        if (sizes < float(limits(dtype).smallest_normal) ** 0.5).any():
            yield "small"
        if _leaves(sizes, *_ORDINARY.get(dtype, _USUALLY_ORDINARY), dtype):
            yield "extreme"
    elif dtype.endswith(("int32", "int64")) and (sizes >= min(limits(dtype).max / 2, 2.0**32)).any():
        yield "extreme"


def _leaves(sizes: Array, low: float, high: float, dtype: str) -> bool:
    outside = np.count_nonzero((sizes < low) | (sizes > high))
    return bool(outside > (_FLOAT16_SHARE * sizes.size if dtype == "float16" else 0))


def _of_results(concrete: ConcreteCall) -> Iterator[Trait]:
    call, results = concrete.call, concrete.reference()
    if any(result.size == 0 for result in results):
        yield "empty"
    if call.check == "gradient" and call.spec.slopes is not None:
        results += map(np.asarray, leaves(concrete.apply(call.spec.slopes)))
    # A cast's result has the dtype that it is given.
    dtype = real_dtype(concrete.result_dtypes(results[:1])[0])
    for result in results if call.spec.elementwise or call.op == "astype" else ():
        sizes = abs(result * 1.0)
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        if dtype in INEXACT:
            low, high = float(limits(dtype).smallest_normal), float(limits(dtype).max) / 8
        else:
            low, high = 0, 2.0**53 if dtype in INTEGERS else np.inf
        if _leaves(sizes, low, high, dtype):
            yield "extreme"
