"""`vmap`: bringing the mapped axes to the front, and the loop that serves where a framework's own can't."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._core.arguments import one_axis, require
from .._core.nests import Nest, children, flatten, unflatten
from .._core.op import Kernel, Tensor
from .flat_call import FlatCall, tensors_in

if TYPE_CHECKING:
    from .._backend import Backend


def _axes_of_tensors(b: Backend, nest: Nest, axes: Any, what: str) -> list[Any]:
    """`axes` is an integer or None for all of `nest`, or has one such nest for each of its branches."""
    theirs = children(axes)
    if theirs is None:
        return [axes] * len(tensors_in(b, nest))
    ours = children(nest) or {}
    require(ours.keys() == theirs.keys(), f"{what} has the entries {list(theirs)}, not {list(ours)}")
    return [axis for key, child in ours.items() for axis in _axes_of_tensors(b, child, theirs[key], what)]


def _in_a_loop(b: Backend, fn: Kernel, stacks: list[Tensor]) -> list[Tensor]:
    if stacks[0].shape[0] == 0:  # only a call can tell the results' shapes
        outputs = fn(*[b.sum(x, axis=0, dtype=b.dtype(x)) for x in stacks])
        return [b._slice(b.expand_dims(out, 0), 0, 0, 0) for out in outputs]
    results = [fn(*row) for row in zip(*map(b.unstack, stacks), strict=True)]
    forms = {tuple((b.shape(x), b.dtype(x)) for x in result) for result in results}
    require(len(forms) == 1, "vmap: the shapes and dtypes of fn's results must not depend on the values")
    return [b.stack(column) for column in zip(*results, strict=True)]


def mapped(b: Backend, fn: Kernel, in_axes: Any, out_axes: Any, *args: Any, **keywords: Any) -> Nest:
    tensors, call = tensors_in(b, (args, keywords)), FlatCall(b, fn, args, keywords)
    axes = dict(enumerate(_axes_of_tensors(b, args, in_axes, "vmap: in_axes")))
    stacks = {at: _moved(b, tensors[at], axis, 0) for at, axis in axes.items() if axis is not None}
    lengths = sorted({x.shape[0] for x in stacks.values()})
    require(bool(lengths), f"vmap: no argument is a {b.framework} tensor with an axis to map")
    require(len(lengths) == 1, f"vmap: the mapped axes have different lengths, {lengths}")

    def of_one(*rows: Tensor) -> list[Tensor]:
        given = dict(zip(stacks, rows, strict=True))
        return call(*[given.get(at, x) for at, x in enumerate(tensors)])

    outputs = (
        None if b.mode or b._custom_ops or not lengths[0] else b._vectorized(of_one, list(stacks.values()))
    )
    outputs = outputs or _in_a_loop(b, of_one, list(stacks.values()))
    out = call.result.filled(outputs)
    for slot in flatten(out):
        if slot is not None:
            b._require_tensor(slot, "vmap: each result")
    places = iter(_axes_of_tensors(b, out, out_axes, "vmap: out_axes"))
    return unflatten(out, [x if x is None else _moved(b, x, 0, next(places)) for x in flatten(out)])


def _moved(b: Backend, x: Tensor, source: Any, destination: Any) -> Tensor:
    try:
        source, destination = one_axis(source, x.ndim), one_axis(destination, x.ndim)
    except (TypeError, ValueError) as error:
        raise type(error)(f"vmap: for a tensor of shape {tuple(x.shape)}, {error}") from None
    return x if source == destination else b.moveaxis(x, source, destination)
