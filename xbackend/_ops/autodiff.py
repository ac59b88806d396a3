"""Gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import dtypes as _dtypes
from .._core.declare import (
    EXACT,
    PRIMITIVE,
    elementwise,
    utility,
)
from .._core.example import MATRIX, Example, OpOf
from .._core.nests import Nest, flatten, flatten_like, map_slots, opened, outline, paths, unflatten
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _differentiable(b: Backend, leaf: Any) -> bool:
    return b.is_tensor(leaf) and b.dtype(leaf) in _dtypes.INEXACTS


def checked_leaves(b: Backend, nest: Nest, what: str) -> list[Any]:
    """The slots of `nest`, once each is seen to be this framework's tensor, a number or None."""
    leaves = flatten(nest)
    for at, leaf in enumerate(leaves):
        if not (leaf is None or b.is_tensor(leaf) or isinstance(leaf, (int, float, complex, np.number))):
            b._require_tensor(leaf, f"{what}{paths(nest)[at]}")
    return leaves


def matching_leaves(b: Backend, nest: Nest, other: Nest, what: str) -> list[Tensor | None]:
    """For each slot of `nest`, the tensor of its shape in `other`; None where nothing is differentiable."""
    try:
        given = flatten_like(nest, other)
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None
    matched: list[Tensor | None] = []
    for at, (leaf, x) in enumerate(zip(flatten(nest), given, strict=True)):
        if x is None or not _differentiable(b, leaf):
            matched.append(None)
            continue
        if isinstance(x, (int, float, complex)) and leaf.ndim == 0:
            x = b.asarray(x, b.dtype(leaf))
        if not b.is_tensor(x) or x.shape != leaf.shape:
            b._require_tensor(x, f"{what}{paths(nest)[at]}")
            raise ValueError(
                f"{what}{paths(nest)[at]} has the shape {tuple(x.shape)}, not {tuple(leaf.shape)}"
            )
        matched.append(x)
    return matched


def _in_dtype_of(b: Backend, leaf: Tensor, gradient: Tensor | None) -> Tensor:
    if gradient is None:
        return b.zeros_like(leaf)
    if gradient.dtype == leaf.dtype:
        return gradient
    real_only = b.dtype(gradient) in _dtypes.COMPLEXES and b.dtype(leaf) in _dtypes.FLOATS
    return b.astype(b.real(gradient) if real_only else gradient, b.dtype(leaf))


def _put_at(leaves: Sequence[Any], places: Sequence[int], values: Sequence[Any]) -> list[Any]:
    filled = list(leaves)
    for at, value in zip(places, values, strict=True):
        filled[at] = value
    return filled


def _reverse(b: Backend, fn: Kernel, primals: Nest, cotangents: list[Tensor], what: str) -> tuple[Nest, Nest]:
    """`fn(primals)` gives a result and the outputs for `cotangents`. Returns it, and the gradients."""
    leaves = checked_leaves(b, primals, what)
    active = [at for at, leaf in enumerate(leaves) if _differentiable(b, leaf)]
    nothing = [None] * len(leaves)
    results: list[Nest] = []

    def traced(*inputs: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        result, outputs = fn(unflatten(primals, _put_at(leaves, active, inputs)))
        results.append(result)
        return outputs, [leaf for leaf in flatten(result) if b.is_tensor(leaf)]

    inputs = [leaves[at] for at in active]
    if inputs and cotangents:
        kept, grads = b.pullback(traced, inputs, cotangents)
    else:
        kept, grads = traced(*inputs)[1], [None] * len(inputs)
    slots = flatten(results[0])
    result = unflatten(results[0], _put_at(slots, [at for at, x in enumerate(slots) if b.is_tensor(x)], kept))
    if b.mode == "raw":
        grads = [b.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, grads, strict=True)]
    else:
        grads = [_in_dtype_of(b, x, grad) for x, grad in zip(inputs, grads, strict=True)]
    return result, unflatten(primals, _put_at(nothing, active, grads))


def _arguments(primals: Any, what: str) -> tuple[Any, ...]:
    if not isinstance(primals, (tuple, list)):
        raise TypeError(
            f"{what} must be a tuple with an entry for each argument of fn, not {type(primals).__name__}"
        )
    return tuple(primals)


class Autodiff:
    @elementwise(EXACT, body=PRIMITIVE, differentiable=False)
    def stop_gradient(self: Backend, x: Tensor) -> Tensor:
        """`x` as a constant. It keeps its values when `x` is donated."""

    @utility(Example(OpOf("sum"), MATRIX))
    def backward(
        self: Backend, fn: Callable[[Nest], Any], params: Nest, has_aux: bool = False
    ) -> tuple[Any, Nest]:
        """`loss, grads` for the real scalar `loss = fn(params)`.

        `grads` has the nest and dtypes of `params`: zeros for unused leaves, None for integer or None ones.
        With `has_aux`, `fn` gives `(loss, aux)` and the result is `(loss, aux), grads`.
        """

        def loss_as_root(given: Nest) -> tuple[Any, list[Tensor]]:
            result = fn(given)
            if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise ValueError("backward: with has_aux=True, fn must return (loss, aux)")
            loss = opened(result[0] if has_aux else result)
            self._require_tensor(loss, "backward: the loss")
            if loss.ndim or self.dtype(loss) not in _dtypes.FLOATS:
                raise ValueError(
                    f"backward: the loss must be a real scalar, not {self.dtype(loss)} {tuple(loss.shape)}"
                )
            return result, [self._cast(loss, "float32")]

        return _reverse(self, loss_as_root, params, [self._scalar(1.0, "float32")], "backward: params")

    @utility(Example(OpOf("square"), (MATRIX,), MATRIX))
    def vjp(
        self: Backend, fn: Kernel, primals: Sequence[Nest], cotangent: Nest
    ) -> tuple[Nest, tuple[Nest, ...]]:
        """`out = fn(*primals)`, and each primal's gradient for `cotangent`, which has the nest of `out`.

        A None in `cotangent` leaves that output unused. Calls nest, for higher derivatives.
        """
        slots = [
            self.asarray(x, "float32") if type(x) in (int, float) else x
            for x in checked_leaves(self, cotangent, "vjp: cotangent")
        ]
        used = [at for at, x in enumerate(slots) if _differentiable(self, x)]

        def pair_with_cotangents(given: Nest) -> tuple[Nest, list[Tensor]]:
            out = fn(*given)
            checked_leaves(self, out, "vjp: the result")
            matching_leaves(self, out, cotangent, "vjp: cotangent")
            outputs = flatten_like(cotangent, out)
            return out, [_as_root(self, outputs[at], slots[at]) for at in used]

        return _reverse(
            self,
            pair_with_cotangents,
            _arguments(primals, "vjp: primals"),
            [slots[at] for at in used],
            "vjp: primals",
        )

    @utility(Example(OpOf("square"), (MATRIX,), (MATRIX,)))
    def jvp(
        self: Backend, fn: Kernel, primals: Sequence[Nest], tangents: Sequence[Nest]
    ) -> tuple[Nest, Nest]:
        """`out = fn(*primals)`, and its derivative along `tangents`, which has the nest of `primals`.

        A None in `tangents` holds that primal still. Calls nest, for higher derivatives.
        """
        primals = _arguments(primals, "jvp: primals")
        leaves = checked_leaves(self, primals, "jvp: primals")
        directions = matching_leaves(self, primals, _arguments(tangents, "jvp: tangents"), "jvp: tangents")
        moving = [at for at, direction in enumerate(directions) if direction is not None]
        out = fn(*primals)

        def of_moving(*inputs: Tensor) -> Nest:
            return fn(*unflatten(primals, _put_at(leaves, moving, inputs)))

        # The vjp is linear in its cotangent, and its own vjp there is the jvp.
        def gradients(cotangent: Nest) -> tuple[Nest, ...]:
            return self.vjp(of_moving, [leaves[at] for at in moving], cotangent)[1]

        origin = map_slots(lambda x: self.zeros_like(x) if _differentiable(self, x) else None, out)
        return out, self.vjp(gradients, (origin,), tuple(directions[at] for at in moving))[1][0]

    @utility(Example(OpOf("square"), lambda primals, out, cotangent: cotangent))
    def custom_vjp(self: Backend, fn: Kernel, rule: Callable[[tuple[Any, ...], Nest, Nest], Any]) -> Kernel:
        """`fn` with its gradient replaced by `rule(primals, out, cotangent)`.

        The rule, written in `b.*` ops, gives a gradient or None for each primal; unused outputs get zero
        cotangents. A tensor that reaches `fn` through a closure is a constant there, so pass every one that
        needs a gradient as a primal.
        """

        def as_constant(*primals: Nest) -> Nest:
            return map_slots(lambda x: self.stop_gradient(x) if self.is_tensor(x) else x, fn(*primals))

        return self._custom_vjp(as_constant, rule)

    def _custom_vjp(self: Backend, fn: Kernel, rule: Kernel) -> Kernel:
        def call(*primals: Nest) -> Nest:
            leaves = flatten(primals)
            places = [at for at, leaf in enumerate(leaves) if self.is_tensor(leaf)]
            constants, layout = _put_at(leaves, places, [0] * len(places)), outline(primals)
            results: list[Nest] = []

            def rebuild(tensors: Sequence[Tensor]) -> Nest:
                return unflatten(layout, _put_at(constants, places, tensors))

            def forward(*tensors: Tensor) -> tuple[Tensor, ...]:
                out = fn(*rebuild(tensors))
                results.append(outline(out))
                for leaf in flatten(out):
                    self._require_tensor(leaf, "custom_vjp: each result")
                return tuple(flatten(out))

            def backward(
                tensors: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]
            ) -> list[Any]:
                given = rebuild(tensors)
                grads = rule(given, unflatten(results[0], outputs), unflatten(results[0], cotangents))
                if len(given) == 1 and not (isinstance(grads, (tuple, list)) and len(grads) == 1):
                    grads = (grads,)
                slots = matching_leaves(self, given, grads, "custom_vjp: the rule's gradients")
                pairs = zip(places, tensors, strict=True)
                return [None if slots[at] is None else _in_dtype_of(self, x, slots[at]) for at, x in pairs]

            if not places:
                return fn(*primals)
            outputs = self.with_gradient(forward, backward, [leaves[at] for at in places])
            return unflatten(results[0], outputs)

        return call


def _as_root(b: Backend, output: Tensor, cotangent: Tensor) -> Tensor:
    """`output` in the dtype of its cotangent, as the frameworks demand."""
    if b.is_tensor(output) and b.dtype(output) not in _dtypes.DTYPES:  # such as torch's complex32
        return b._cast(output, b.dtype(cotangent))
    if not _differentiable(b, output):
        return b.zeros_like(cotangent)
    return output if b.mode == "raw" else _in_dtype_of(b, cotangent, output)
