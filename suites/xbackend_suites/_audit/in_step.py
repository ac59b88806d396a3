"""Running one model in step with a recording of another.

Wherever a tensor crosses into or out of a paired submodule, the model's own is noted and then replaced by the
recorded one. So what is noted has the error of the code since the last crossing, and no more.
"""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

import xbackend as xb

from .._checks.differences import norm
from .._model.dtypes import INEXACT, Array, round_to, widen
from .._model.nests import leaves
from . import modules

# The whole model's name, since an empty one would read as none.
TOP = "(model)"
# Beside the first tensor of a call, one that is further than this from any recorded one is the model's own
# affair, such as a mask in another form.
_UNRELATED = 0.1

Side = Literal["arguments", "result"]


class Crossing(NamedTuple):
    """`call` counts the submodule's calls, and `slot` the recorded floating tensors on that side."""

    name: str
    call: int
    side: Side
    slot: int


@dataclass
class Run:
    # In the recording's layout, and in the order in which they were met.
    values: dict[Crossing, Array] = field(default_factory=dict)
    # The submodule whose own code made each.
    owners: dict[Crossing, str] = field(default_factory=dict)
    finished: dict[str, None] = field(default_factory=dict)
    # Why a submodule's tensors could not be matched.
    misfits: dict[str, str] = field(default_factory=dict)

    def at(self, name: str, call: int, side: Side) -> Iterator[tuple[Crossing, Array]]:
        crossing = Crossing(name, call, side, 0)
        while crossing in self.values:
            yield crossing, self.values[crossing]
            crossing = crossing._replace(slot=crossing.slot + 1)

    def results(self, name: str) -> list[Array]:
        return [array for _, array in self.at(name, 0, "result")]


def distance(got: Array, right: Array) -> float:
    """Relative, over the finite elements. Infinite if the others aren't alike."""
    got, right = widen(got), widen(right)
    finite = np.isfinite(right)
    if not (np.isfinite(got[finite]).all() and np.array_equal(got[~finite], right[~finite], equal_nan=True)):
        return np.inf
    gap = norm(got[finite] - right[finite])
    return gap and gap / (norm(right) or gap)


def _backend(module: Any) -> xb.Backend:
    weights = modules.parameters(module)
    return xb.backend_of(weights[0]) if weights else xb.get_backend(f"{modules.framework_of(module)}-cpu")


def _floating(b: xb.Backend, nest: Any) -> list[Any]:
    return [x for x in leaves(nest) if b.is_tensor(x) and b.dtype(x) in INEXACT]


def _swapped(nest: Any, others: Mapping[int, Any]) -> Any:
    """Containers keep their class, since a model reads its outputs' fields by name."""
    if not any(id(leaf) in others for leaf in leaves(nest)):
        return nest
    if isinstance(nest, dict):
        swapped = copy.copy(nest)
        for key, item in nest.items():
            swapped[key] = _swapped(item, others)
        return swapped
    if isinstance(nest, list | tuple):
        items = [_swapped(item, others) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    return others[id(nest)]


def _run(
    model: Any,
    paired: Mapping[str, Any],
    inputs: Sequence[Any],
    cross: Callable[[str, int, Side, str, Any], Any],
) -> list[str]:
    """`cross(name, call, side, owner, nest)` gives the nest to go on with. Gives the names as they finish."""
    b, names = _backend(model), {id(module): name for name, module in paired.items()}
    calls: Counter[str] = Counter()
    open_names: list[str] = []
    finished: list[str] = []

    def around(module: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        name = names[id(module)]
        number = calls[name]
        calls[name] += 1
        if open_names:
            args, kwargs = cross(name, number, "arguments", open_names[-1], (args, kwargs))
        open_names.append(name)
        result = call(*args, **kwargs)
        finished.append(open_names.pop())
        return cross(name, number, "result", name, result)

    dtype = next((b.dtype(x) for x in _floating(b, modules.parameters(model))), None)

    def tensor(x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        return b.asarray(x, dtype if x.dtype.kind == "f" or x.dtype.name == "bfloat16" else None)

    with modules.calls_through(paired.values(), around), modules.without_gradients(model):
        model(*map(tensor, inputs))
    return finished


def record(model: Any, paired: Mapping[str, Any], inputs: Sequence[Any]) -> Run:
    run, b = Run(), _backend(model)

    def cross(name: str, call: int, side: Side, owner: str, nest: Any) -> Any:
        for slot, x in enumerate(_floating(b, nest)):
            run.values[Crossing(name, call, side, slot)] = b.to_numpy(x)
        return nest

    _run(model, paired, inputs, cross)
    return run


# From a model's layout to the recording's, and back: the same, channels last, and channels first.
_LAYOUTS: tuple[tuple[Callable[[Array], Array], Callable[[Array], Array]], ...] = (
    (lambda x: x, lambda x: x),
    (lambda x: np.moveaxis(x, -1, 1), lambda x: np.moveaxis(x, 1, -1)),
    (lambda x: np.moveaxis(x, 1, -1), lambda x: np.moveaxis(x, -1, 1)),
)


def _nearest(own: Array, recorded: Mapping[Crossing, Array]) -> tuple[float, Crossing, Array, Array] | None:
    """The distance, the crossing, `own` in the recording's layout, and the recorded values in its own."""
    matches = []
    for crossing, theirs in recorded.items():
        for there, back in _LAYOUTS if own.ndim > 2 else _LAYOUTS[:1]:
            moved = there(own)
            if moved.squeeze().shape == theirs.squeeze().shape:
                laid_out = moved.reshape(theirs.shape)
                matches.append(
                    (distance(laid_out, theirs), crossing, laid_out, back(theirs.reshape(moved.shape)))
                )
    return min(matches, key=lambda match: match[0], default=None)


def follow(
    model: Any, paired: Mapping[str, Any], inputs: Sequence[Any], recording: Run, feeds: bool = True
) -> Run:
    """Without `feeds`, the model goes on with its own tensors."""
    run, b, unfed = Run(), _backend(model), set()

    def cross(name: str, call: int, side: Side, owner: str, nest: Any) -> Any:
        recorded, others = dict(recording.at(name, call, side)), {}
        # What a submodule makes of other arguments than its partner's is left for its parent to answer for.
        if (name, call) in unfed:
            return nest
        tensors = _floating(b, nest)
        if bool(tensors) != bool(recorded) and recording.results(name):
            run.misfits[name] = f"its {side} hold floats in one model alone"
            unfed.add((name, call))
        for place, x in enumerate(tensors if recorded else ()):
            own = b.to_numpy(x)
            match = _nearest(own, recorded)
            if match is None and not place:
                theirs = next(iter(recorded.values()))
                run.misfits[name] = f"with {side} of shape {own.shape} for {theirs.shape}"
                unfed.add((name, call))
                return nest
            if match is not None and (not place or match[0] <= _UNRELATED):
                _, crossing, run.values[match[1]], theirs = match
                run.owners[crossing] = owner
                others[id(x)] = b.asarray(round_to(theirs, own.dtype.name))
                del recorded[crossing]
        return _swapped(nest, others) if feeds else nest

    run.finished = dict.fromkeys(_run(model, paired, inputs, cross))
    return run
