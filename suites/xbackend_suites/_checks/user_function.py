"""Judging a user's own function, such as a whole model, with no reference to write."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import COMPLEX, HALVES, INEXACT, Array, eps, round_to, widen
from .._model.inputs import Input
from .._model.nests import leaves, map_nest
from . import bounds
from .compare import fetch
from .differences import flat, norm, rms, spread
from .invariance import dependence, selections

# Each parameter is tried along this many random directions, and along this many single elements.
_DIRECTIONS, _ELEMENTS = 2, 3
# No power of two, at which a rounded function's differences would repeat exactly.
_STEP_RATIO = 4.3
# Differences that agree no better than this can't vouch for a gradient.
_VAGUE = 0.05
# A model is many ops deep: their roundings add up as those of a sum of this many terms.
_DEPTH = 256


def _is_tensor(leaf: Any) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype")


def _with_tensors(nest: Any, tensors: dict[int, Any]) -> Any:
    places = iter(range(len(leaves(nest))))
    return map_nest(lambda leaf: tensors.get(next(places), leaf), nest)


def _paths(nest: Any, path: str) -> list[str]:
    if not isinstance(nest, dict | list | tuple):
        return [path]
    items = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return [found for key, item in items for found in _paths(item, f"{path}[{key!r}]")]


def _floating(b: xb.Backend, nest: Any) -> dict[int, Any]:
    return {i: leaf for i, leaf in enumerate(leaves(nest)) if _is_tensor(leaf) and b.dtype(leaf) in INEXACT}


class _Forward:
    """`fn` at moved parameters, in the widest precision that it and the device accept."""

    def __init__(self, b: xb.Backend, fn: Callable[[Any], Any], params: Any) -> None:
        self.b, self.fn, self.params = b, fn, params
        original = {place: b.dtype(tensor) for place, tensor in _floating(b, params).items()}
        self.point = {place: widen(b.to_numpy(leaves(params)[place])) for place in original}
        double = {place: "complex128" if dtype in COMPLEX else "float64" for place, dtype in original.items()}
        single = {place: "float32" if dtype in HALVES else dtype for place, dtype in original.items()}
        for self.dtypes in (double, single, original):
            try:
                self.tensors = {place: self._tensor(place, x) for place, x in self.point.items()}
                results = self._results(self.tensors)
                break
            except Exception:
                # The device lacks the dtype, or `fn` holds narrower tensors of its own.
                if self.dtypes is original:
                    raise
        self.eps = max(map(eps, [*self.dtypes.values(), *[result.dtype.name for result in results]]))
        self.centre = flat([widen(result) for result in results])

    def _tensor(self, place: int, x: Array) -> Any:
        return self.b.asarray(round_to(x, self.dtypes[place]), dtype=self.dtypes[place])

    def _results(self, tensors: dict[int, Any]) -> list[Array]:
        return fetch(self.b, list(_floating(self.b, self.fn(_with_tensors(self.params, tensors))).values()))

    def slope(self, place: int, direction: Array, cotangent: Array) -> tuple[float, float]:
        """The derivative along `direction`, and its uncertainty.

        No step suits every function, and `fn` may round inside, so take the step whose neighbours agree best.
        """
        x = self.point[place]
        largest = spread(x) / max(rms(direction), float(abs(direction).max()) / 4) / 4
        count = 9 if self.eps < 1e-10 else 7 if self.eps < 1e-5 else 4
        steps = largest / _STEP_RATIO ** np.arange(count)
        slopes = np.zeros(count)
        for index, step in enumerate(steps):
            ahead, behind = (
                flat([*map(widen, self._results(self.tensors | {place: self._tensor(place, moved)}))])
                for moved in (x + step * direction, x - step * direction)
            )
            slopes[index] = np.vdot(cotangent, np.where(ahead == behind, 0, ahead - behind)).real / (2 * step)
        gaps = np.nan_to_num(abs(np.diff(slopes)), nan=np.inf)
        # The rounding that shows at any smaller step is in this one's difference too.
        rounding = np.maximum.accumulate((gaps * steps[1:])[::-1])[::-1] + self.eps * norm(
            cotangent * self.centre
        )
        doubts = gaps + rounding / steps[:-1]
        if slopes.any():
            doubts[slopes[:-1] == 0] = np.inf  # the step was lost in rounding
        best = int(np.argmin(doubts[:-1]))
        return float(slopes[best]), float(doubts[best])


def _directions(gradient: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    if norm(gradient):
        yield "along itself", gradient / rms(gradient)
    for _ in range(_DIRECTIONS):
        yield "along a random direction", Input(gradient.shape).draw(rng, gradient.dtype.name, {}).array
    for element in rng.permutation(gradient.size)[:_ELEMENTS]:
        direction = np.zeros_like(gradient)
        direction.flat[element] = 1
        yield f"at {list(map(int, np.unravel_index(element, gradient.shape)))}", direction


def check_gradient(b: xb.Backend, fn: Callable[[Any], Any], params: Any, *, seed: int = 0) -> None:
    """Raises AssertionError unless the gradient of `fn(params)` on `b` matches central differences of `fn`.

    `params` is a nest of tensors, and `fn` gives a tensor or a nest, which gets a random cotangent. `fn` is
    differenced in float64 where it accepts that; otherwise the check is only as sharp as its own precision.
    """
    __tracebackhide__ = True
    rng, primals = np.random.default_rng(seed), _floating(b, params)
    if not primals:
        raise ValueError("check_gradient: params has no floating tensor")

    def function(*tensors: Any) -> tuple[Any, ...]:
        return tuple(
            _floating(b, fn(_with_tensors(params, dict(zip(primals, tensors, strict=True))))).values()
        )

    results = fetch(b, function(*primals.values()))
    if not results:
        raise ValueError("check_gradient: fn gives no floating tensor")
    seeds = [Input(y.shape).draw(rng, y.dtype.name, {}) for y in results]
    gradients = fetch(b, b.vjp(function, tuple(primals.values()), tuple(one.to(b) for one in seeds))[1])
    cotangent = flat([widen(one.array) for one in seeds])
    precision = max(bounds.precision(array.dtype.name, _DEPTH) for array in (*results, *gradients))
    forward, paths = _Forward(b, fn, params), _paths(params, "params")
    typical = rms(
        flat(
            [
                widen(gradient) * spread(x)
                for gradient, x in zip(gradients, forward.point.values(), strict=True)
            ]
        )
    )
    sharp = False
    for (place, x), gradient in zip(forward.point.items(), map(widen, gradients), strict=True):
        name = f"the gradient of {paths[place]}"
        _require(gradient.shape == x.shape, f"{name} has shape {gradient.shape}, not {x.shape}")
        _require(bool(np.isfinite(gradient).all()), f"{name} is not finite")
        for where, direction in _directions(gradient, rng):
            with np.errstate(all="ignore"):
                expected, doubt = forward.slope(place, direction, cotangent)
            got = np.vdot(direction, gradient).real
            # A parameter that hardly matters gets a gradient of rounding errors from those that do.
            size = abs(expected) + (rms(gradient) + typical / spread(x) / 4) * norm(direction)
            sharp |= doubt <= _VAGUE * size or not size
            _require(
                abs(got - expected) <= bounds.VALUE * (precision * size + doubt),
                f"{name} {where} is {got:.8g}, but differences give {expected:.8g} ± {doubt:.2g}",
            )
    _require(sharp, "differences of fn are too noisy to judge its gradient: is it deterministic and smooth?")


def _require(condition: object, message: str) -> None:
    """Also under `python -O`."""
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(message)


def check_invariance(
    b: xb.Backend, fn: Callable[[Any], Any], x: Any, *, axis: int = 0, seed: int = 0
) -> None:
    """Raises AssertionError unless `fn(x)` gives each sample the same bits whatever else is in the batch.

    `x` is a tensor or a nest of them. Its samples, and those of every result, lie along `axis`. A NaN fails.
    """
    __tracebackhide__ = True
    tensors = {place: leaf for place, leaf in enumerate(leaves(x)) if _is_tensor(leaf)}
    arrays = {place: np.asarray(b.to_numpy(tensor)) for place, tensor in tensors.items()}
    counts = {array.shape[axis] if -array.ndim <= axis < array.ndim else 0 for array in arrays.values()}
    if len(counts) != 1 or min(counts) < 2:
        raise ValueError(
            f"check_invariance: x needs one length above 1 along axis {axis}, not {sorted(counts)}"
        )
    count, rng = counts.pop(), np.random.default_rng(seed)

    def run(chosen: Array) -> list[Array]:
        batch = {
            i: b.asarray(array.take(chosen, axis), dtype=array.dtype.name) for i, array in arrays.items()
        }
        results = fetch(b, [leaf for leaf in leaves(fn(_with_tensors(x, batch))) if _is_tensor(leaf)])
        if not results or any(y.shape[axis:][:1] != (len(chosen),) for y in results):
            shapes = [y.shape for y in results]
            raise ValueError(
                f"check_invariance: fn gives {shapes}, not {len(chosen)} samples along axis {axis}"
            )
        return results

    every = np.arange(count)
    whole = run(every)
    for index, result in enumerate(whole):
        missing = np.count_nonzero(result != result)
        _require(
            not missing,
            f"result {index} has {missing} NaN of {result.size} elements, which any batch would match",
        )
    larger = ("in a larger batch", np.concatenate([every, every, every[:1]]))
    others = ("beside other neighbours", np.where(every % 2, 0, every))
    for description, chosen in (("run again", every), *selections(count, rng), others, larger):
        for index, (reference, part) in enumerate(zip(whole, run(chosen), strict=True)):
            _require(reference.ndim == part.ndim, f"{description}, result {index} has another rank")
            differing, size = dependence(reference.take(chosen, axis), part)
            changed = f"{differing} of {part.size} elements of result {index} change"
            _require(not differing, f"{description}, {changed}, by up to {size:.2g} eps")
