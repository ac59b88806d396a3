"""Which calls are judged, and which of a large call's elements. docs/audit.md states these rules."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._model.dtypes import Array

_FIRST_CALLS = 4
_MOST_SHAPES = 16
_FEWEST_LINES = 3

# For each axis of a tensor, the result's axis that it goes with; None for one that every result reads whole.
Links = tuple[int | None, ...]

_ALONG_AN_AXIS = ("softmax", "log_softmax", "cumulative_sum", "cumulative_prod", "sort", "index_add", "take")
_REDUCTIONS = (
    *("sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin"),
    *("all", "any", "logsumexp", "vector_norm"),
)


@dataclass
class Site:
    """The calls of one function at one place."""

    count: int = 0
    signatures: set[Hashable] = field(default_factory=set)
    # Why the last one that was due could not be judged.
    obstacle: str | None = None

    def is_due(self, signature: Hashable) -> bool:
        self.count += 1
        if signature not in self.signatures and len(self.signatures) < _MOST_SHAPES:
            self.signatures.add(signature)
            return True
        return self.count <= _FIRST_CALLS or self.count.bit_count() == 1


def broadcasting(shapes: Sequence[tuple[int, ...]], rank: int) -> list[Links]:
    return [tuple(range(rank - len(shape), rank)) for shape in shapes]


def links_of(
    op: str, shapes: Sequence[tuple[int, ...]], options: Mapping[str, Any], rank: int
) -> list[Links]:
    """For an op that isn't elementwise. `rank` is the result's."""
    whole: list[Links] = [(None,) * len(shape) for shape in shapes]
    first = len(shapes[0])
    leading = (*range(first - 1), None)
    if op in ("matmul", "bmm") and min(map(len, shapes)) > 1:
        left, right = broadcasting(shapes, rank)
        return [(*left[:-1], None), (*right[:-2], None, right[-1])]
    if op == "linear":
        return [leading, (rank - 1, None), (rank - 1,)][: len(shapes)]
    if op in ("layer_norm", "rms_norm"):
        return [leading, *whole[1:]]
    if op == "quantized_linear":
        return [leading, *[(rank - 1, None)] * 3, (rank - 1,)][: len(shapes)]
    if op == "dequantize":
        return [leading] * 3
    if op.startswith("conv"):
        channels, pixels = 1 if options.get("groups", 1) == 1 else None, (None,) * (rank - 2)
        weight = (None, channels) if "transpose" in op else (channels, None)
        return [(0, None, *pixels), (*weight, *pixels), (channels,)][: len(shapes)]
    if "pool" in op or op == "interpolate":
        return [(0, 1, *[None] * (rank - 2))]
    if op == "group_norm":
        return [(0, *[None] * (rank - 1)), *whole[1:]]
    if "fft" in op and (not op.endswith("n") or options.get("axes")):
        transformed = np.atleast_1d(options.get("axes", options.get("axis", -1))) % rank
        return [tuple(None if axis in transformed else axis for axis in range(rank))]
    if op == "embedding":
        return [(None, rank - 1), tuple(range(rank - 1))]
    if op == "cross_entropy" and rank:
        return [leading, leading[:-1]]
    if op == "rope" and len(shapes) == 1:
        return [(*range(rank - 2), None, None)]
    if op == "attention":
        queries = None if options.get("causal") else 2
        mask = [(0, 1, queries, None)[4 - len(shape) :] for shape in shapes[3:]]
        return [(0, 1, queries, None), (0, 1, None, None), (0, 1, None, None), *mask]
    if op in _ALONG_AN_AXIS and first == rank > 0:
        axis = options.get("axis", 0 if op == "index_add" else -1) % rank
        others = tuple(None if each == axis else each for each in range(rank))
        return [(None,) if at == 1 else others for at in range(len(shapes))]
    if op in _REDUCTIONS and options.get("axis") is not None:
        reduced = np.atleast_1d(options["axis"]) % first
        kept = [axis for axis in range(first) if axis not in reduced]
        return [tuple(None if a in reduced else a if rank == first else kept.index(a) for a in range(first))]
    return whole


class Sample:
    """Some lines of a result along each axis that allows it, and the operands' elements that make them.

    It has about `budget` elements in all, `including` that one of the result. `work` counts too: the shapes
    that the reference makes on the way.
    """

    def __init__(
        self,
        shapes: Sequence[tuple[int, ...]],
        links: Sequence[Links],
        result: tuple[int, ...],
        budget: int,
        *,
        including: Sequence[int] = (),
        work: Sequence[tuple[tuple[int, ...], Links]] = (),
    ) -> None:
        self._links, self._result = links, result
        # A key head serves several of the query's, which are then taken together.
        self._groups: dict[int, int] = {}
        for shape, link in zip(shapes, links, strict=True):
            for length, axis in zip(shape, link, strict=True):
                if axis is not None and length > 1:
                    self._groups[axis] = max(self._groups.get(axis, 1), result[axis] // length)
        self._tensors = [*zip(shapes, links, strict=True), (result, tuple(range(len(result)))), *work]
        counts = every = {axis: result[axis] // group for axis, group in sorted(self._groups.items())}
        while self._size(counts) > budget:
            halved = [
                counts | {axis: max(n // 2, _FEWEST_LINES)} for axis, n in counts.items() if n > _FEWEST_LINES
            ]
            if not halved:
                break
            counts = min(halved, key=self._size)
        self.size = self._size(counts)
        rng = np.random.default_rng(0)
        self._chosen: dict[int, Array] = {}
        for axis, count in counts.items():
            if count < every[axis]:
                # Kernels go wrong at the ends first.
                ends = {0, every[axis] - 1, *[at // self._groups[axis] for at in including[axis : axis + 1]]}
                drawn = rng.choice(every[axis], count - len(ends), replace=False)
                self._chosen[axis] = np.union1d(list(ends), drawn).astype(int)

    @property
    def is_whole(self) -> bool:
        return not self._chosen

    def _size(self, counts: Mapping[int, int]) -> float:
        shares: dict[int | None, float] = {
            axis: count * self._groups[axis] / self._result[axis] for axis, count in counts.items()
        }
        sizes = [
            [max(n * shares.get(axis, 1), min(n, 1)) for n, axis in zip(*x, strict=True)]
            for x in self._tensors
        ]
        return sum(math.prod(lengths, start=1.0) for lengths in sizes)

    def index(self, shape: tuple[int, ...], slot: int | None) -> list[Array | None]:
        """The positions along each axis of the operand at `slot`, or of the result; None for all of them."""
        found: list[Array | None] = []
        for length, axis in zip(shape, range(len(shape)) if slot is None else self._links[slot], strict=True):
            if axis is None or axis not in self._chosen or length == 1:
                found.append(None)
            else:
                each = length * self._groups[axis] // self._result[axis]
                found.append((self._chosen[axis][:, None] * each + np.arange(each)).ravel())
        return found

    def of(self, array: Array, slot: int | None = None) -> Array:
        for axis, positions in enumerate(self.index(array.shape, slot) if self._chosen else ()):
            array = array if positions is None else array.take(positions, axis)
        return array

    def among_zeros(self, part: Array) -> Array:
        """A result that is 0 but for the sample."""
        if self.is_whole:
            return part
        whole, index = np.zeros(self._result, part.dtype), self.index(self._result, None)
        whole[
            np.ix_(*[np.arange(n) if at is None else at for n, at in zip(self._result, index, strict=True)])
        ] = part
        return whole
