"""Reading and writing by NumPy's keys, in terms of slices and of `take`."""

from __future__ import annotations

import math
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._core.arguments import broadcast_shapes, ids_in_range, integer
from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend


class Key(NamedTuple):
    """A key as one part for each axis of `shape`, which is the tensor's with the key's new axes.

    Each axis is first cut to its span. Those in `picked` then vanish: into the axes of `ids`, if the key has
    tensors, which stand after the first `place` of the others.
    """

    shape: tuple[int, ...]
    spans: list[range]
    picked: list[int]
    ids: dict[int, Tensor]
    place: int
    # Under compilation, whether the ids are all in range.
    valid: Tensor | None

    @property
    def result_shape(self) -> tuple[int, ...]:
        lengths = [len(span) for axis, span in enumerate(self.spans) if axis not in self.picked]
        try:
            joint = broadcast_shapes(*[ids.shape for ids in self.ids.values()])
        except ValueError as error:
            raise IndexError(f"in the key, {error}") from None
        return (*lengths[: self.place], *joint, *lengths[self.place :])


def _as_part(b: Backend, part: Any) -> Any:
    if isinstance(part, (list, tuple, np.ndarray, bool, np.bool_)):
        return b.asarray(part, None if np.size(part) or isinstance(part, np.ndarray) else "int64")
    is_plain = part is None or part is Ellipsis or isinstance(part, slice) or b.is_tensor(part)
    return part if is_plain else integer(part, "each part of a key but a slice, None, ... or a tensor")


def _is_mask(b: Backend, part: Any) -> bool:
    return b.is_tensor(part) and b.dtype(part) == "bool"


def parse(b: Backend, x: Tensor, key: Any) -> Key:
    parts = [_as_part(b, part) for part in (key if isinstance(key, tuple) else (key,))]
    used = sum(
        part.ndim if _is_mask(b, part) else part is not None and part is not Ellipsis for part in parts
    )
    gaps = sum(part is Ellipsis for part in parts)
    if used > x.ndim or gaps > 1:
        raise IndexError(f"the key is for {used} axes" if gaps < 2 else "a key may hold only one ...")
    shape: list[int] = []
    rest, spans, picked, ids, valid = list(x.shape), [], [], {}, None

    def add_axis(length: int, span: range | None = None, *, is_picked: bool = False) -> None:
        picked.extend([len(shape)] * is_picked)
        shape.append(length)
        spans.append(range(length) if span is None else span)

    for part in parts if gaps else [*parts, ...]:
        if part is None:
            add_axis(1)
        elif part is Ellipsis:
            for _ in range(x.ndim - used):
                add_axis(rest.pop(0))
        elif isinstance(part, slice):
            add_axis(rest[0], range(*part.indices(rest.pop(0))))
        elif isinstance(part, int):
            if not -(length := rest.pop(0)) <= part < length:
                raise IndexError(f"the index {part} is out of range for an axis of length {length}")
            add_axis(length, range(part % length, part % length + 1), is_picked=True)
        elif _is_mask(b, part):
            lengths, rest = tuple(rest[: part.ndim]), rest[part.ndim :]
            if any(given not in (0, length) for given, length in zip(part.shape, lengths, strict=True)):
                raise IndexError(f"a mask of shape {tuple(part.shape)} doesn't fit axes of lengths {lengths}")
            (ids[len(shape)],) = b.nonzero(b.reshape(part, (math.prod(part.shape),)))
            add_axis(math.prod(lengths), is_picked=True)
        else:
            ids[len(shape)], good = ids_in_range(b, part, rest[0], "a key's indices", wrap=True)
            if good is not None:
                valid = b.all(good) if valid is None else b.logical_and(valid, b.all(good))
            add_axis(rest.pop(0), is_picked=True)
    # The tensors' axes stand where they did in the key, unless something else is between them.
    places = [at for at, part in enumerate(parts) if isinstance(part, int) or b.is_tensor(part)]
    are_together = bool(ids) and places[-1] - places[0] < len(places)
    return Key(tuple(shape), spans, picked, ids, picked[0] if are_together else 0, valid)


def _cut(b: Backend, x: Tensor, axis: int, span: range) -> Tensor:
    if len(span) < 2:
        return b._slice(x, axis, *((span[0], span[0] + 1) if span else (0, 0)))
    part = b._slice(x, axis, min(span[0], span[-1]), max(span[0], span[-1]) + 1, abs(span.step))
    return part if span.step > 0 else b.flip(part, axis=axis)


def read(b: Backend, x: Tensor, key: Key) -> Tensor:
    x, shape = b.reshape(x, key.shape), key.result_shape
    for axis, span in enumerate(key.spans):
        x = _cut(b, x, axis, span)
    if key.ids:
        flat = reduce(b.add, [b.multiply(ids, _stride(key, axis)) for axis, ids in key.ids.items()])
        others = [axis for axis in range(x.ndim) if axis not in key.picked]
        groups = others[: key.place], key.picked, others[key.place :]
        lengths = tuple(math.prod([x.shape[axis] for axis in group]) for group in groups)
        x = b.reshape(b.permute_dims(x, tuple(axis for group in groups for axis in group)), lengths)
        x = b._take(x, b.reshape(flat, (math.prod(flat.shape),)), 1)
    return b.reshape(x, shape)


def _stride(key: Key, axis: int) -> int:
    return math.prod([key.shape[later] for later in key.ids if later > axis])


def write(b: Backend, x: Tensor, key: Key, values: Tensor, donate: bool) -> Tensor:
    """`values` have the key's result shape."""
    if key.ids or any(span.step != 1 and len(span) > 1 for span in key.spans):
        return write_at(b, x, read(b, b.arange(math.prod(x.shape)), key), values)
    block = b.reshape(values, tuple(map(len, key.spans)))

    def with_block(x: Tensor, axes: list[int]) -> Tensor:
        if not axes:
            return block
        span = key.spans[axes[0]]
        inner = with_block(_cut(b, x, axes[0], span), axes[1:])
        return b.slice_update(x, inner, span.start if span else 0, axes[0], donate and axes[0] == cut[0])

    cut = [axis for axis, span in enumerate(key.spans) if len(span) < key.shape[axis]]
    if not cut:  # x stays in the graph, with a gradient of zero
        return b.where(b.ones((), dtype="bool"), b.reshape(block, tuple(x.shape)), x)
    return b.reshape(with_block(b.reshape(x, key.shape), cut), tuple(x.shape))


def write_at(b: Backend, x: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    """`x` with `values` at its flat `positions`, where the last write to each wins.

    It finds where each element comes from, and gathers. A scatter would leave the order to the kernel, and
    give a gradient to the writes that lose.
    """
    size, count = math.prod(x.shape), math.prod(positions.shape)
    sources = b.arange(size)
    if count:
        order = b.argsort(positions := b.reshape(positions, (count,)))
        positions = b._take(positions, order, 0)
        is_last = b._pad(b.not_equal(b.diff(positions), 0), 0, 0, 1, True)
        jumps = b.where(is_last, b.subtract(b.add(order, size), positions), 0)
        # Not every GPU scatters int64.
        dtype = "int32" if size + count < 2**31 else "int64"
        sources = b._kernels["index_add"][dtype](b._cast(sources, dtype), positions, b._cast(jumps, dtype), 0)
    both = b.concat([b.reshape(x, (size,)), b.reshape(b._cast(values, b.dtype(x)), (count,))])
    return b.reshape(b._take(both, b._cast(sources, "int64"), 0), tuple(x.shape))
