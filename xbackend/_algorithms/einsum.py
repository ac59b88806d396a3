"""Einstein summation from matrix products."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._core.arguments import broadcast_shapes, require
from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def parse(spec: str, shapes: list[tuple[int, ...]]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result, with ellipses and the result spelled out."""
    if not isinstance(spec, str):
        raise TypeError(f"spec must be a string, not {type(spec).__name__}")
    inputs, arrow, result = spec.replace(" ", "").partition("->")
    written = inputs.split(",")
    require(len(written) == len(shapes), f"{spec!r} has {len(written)} terms for {len(shapes)} operands")
    for term in (*written, result):
        require(
            all(c in string.ascii_letters for c in term.replace("...", "", 1)),
            f"can't read {term!r} in {spec!r}",
        )

    spare = "".join([c for c in string.ascii_letters if c not in spec])
    extra = [len(shape) - len(term.replace("...", "")) for term, shape in zip(written, shapes, strict=True)]
    dots = spare[: max(*extra, 0)]
    terms = [
        term.replace("...", dots[len(dots) - count :]) for term, count in zip(written, extra, strict=True)
    ]
    lengths: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        require(len(term) == len(shape), f"a term of {spec!r} doesn't fit the shape {shape}")
        for letter, length in zip(term, shape, strict=True):
            require(shape[term.index(letter)] == length, f"the lengths of {letter!r} differ")
            lengths[letter] = broadcast_shapes((lengths.get(letter, 1),), (length,))[0]

    if not arrow:
        result = "..." + "".join(sorted([c for c in lengths if inputs.count(c) == 1]))
    result = result.replace("...", dots)
    require(
        all(c in lengths and result.count(c) == 1 for c in result),
        f"the result of {spec!r} has a stray letter",
    )
    return terms, result


def merge_axes(b: Backend, x: Tensor, *groups: Sequence[int]) -> Tensor:
    """`x` with each group of its axes merged into one."""
    shape = tuple(math.prod([x.shape[axis] for axis in group]) for group in groups)
    return b.reshape(b.permute_dims(x, tuple(axis for group in groups for axis in group)), shape)


def contract(b: Backend, spec: str, arrays: Sequence[Tensor]) -> Tensor:
    """Multiply from left to right, summing each letter as soon as nothing later needs it."""
    terms, result = parse(spec, [tuple(x.shape) for x in arrays])
    x, held = _diagonals(b, arrays[0], terms[0])
    for at in range(1, len(arrays)):
        y, term = _diagonals(b, arrays[at], terms[at])
        later = result + "".join(terms[at + 1 :])
        x, held = _pair(
            b, *_sum_unneeded(b, x, held, later + term), *_sum_unneeded(b, y, term, later + held), later
        )
    x, held = _sum_unneeded(b, x, held, result)
    return b.permute_dims(x, tuple(held.index(letter) for letter in result))


def _diagonals(b: Backend, x: Tensor, term: str) -> tuple[Tensor, str]:
    for letter in dict.fromkeys(term):
        while term.count(letter) > 1:
            first, last = term.index(letter), term.rindex(letter)
            x = b.diagonal(b.moveaxis(x, (first, last), (-2, -1)))
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + letter
    return x, term


def _sum_unneeded(b: Backend, x: Tensor, term: str, needed: str) -> tuple[Tensor, str]:
    axes = tuple(at for at, letter in enumerate(term) if letter not in needed)
    return (b.sum(x, axis=axes, dtype=b.dtype(x)) if axes else x), "".join([c for c in term if c in needed])


def _pair(b: Backend, x: Tensor, left: str, y: Tensor, right: str, later: str) -> tuple[Tensor, str]:
    lengths = dict(zip(left, x.shape, strict=True))
    for letter, length in zip(right, y.shape, strict=True):
        lengths[letter] = broadcast_shapes((lengths.get(letter, 1),), (length,))[0]
    batch = [c for c in left if c in right and c in later]
    inner = [c for c in left if c in right and c not in later]
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def matrices(z: Tensor, term: str, *groups: list[str]) -> Tensor:
        z = b.broadcast_to(z, tuple(lengths[c] for c in term))
        return merge_axes(b, z, *[[term.index(c) for c in group] for group in groups])

    product = b.matmul(matrices(x, left, batch, rows, inner), matrices(y, right, batch, inner, columns))
    held = "".join(batch + rows + columns)
    return b.reshape(product, tuple(lengths[c] for c in held)), held
