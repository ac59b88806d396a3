"""Random draws. A seed gives the same numbers on every backend, and no framework's generator is touched."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._core import dtypes as _dtypes
from .._core.arguments import as_shape, as_tuple, integer, require
from .._core.declare import (
    ALGEBRAIC,
    ANALYTIC,
    ONCE,
    creation,
    elementwise,
    reduction,
)
from .._core.dtypes import FLOATING, INEXACT, INTEGER
from .._core.errors import DTypeError
from .._core.example import CALL_DTYPE, MATRIX, Example
from .._core.op import Kernel, Shape, Tensor

if TYPE_CHECKING:
    from .._backend import Backend

Seed: TypeAlias = int | tuple[int, ...]

_WORD = 0xFFFFFFFF
# Factors below 2³¹ keep each product within int64.
HASH_FACTORS = (0x21F0AAAD, 0x735A2D97)
# The generator gives 64-bit numbers, so a whole tensor of them would dwarf the result.
_DRAWS_AT_ONCE = 2**15


def _words(seed: Seed) -> list[int]:
    """Two 32-bit words for each part of `seed`, and their count, so that (1,) and (1, 0) differ."""
    parts = [integer(part, "seed") for part in as_tuple(seed)]
    require(all(-(2**63) <= part < 2**64 for part in parts), "each part of a seed must fit in 64 bits")
    return [len(parts), *[word for part in parts for word in (part % 2**32, part // 2**32 % 2**32)]]


def host_draws(kind: str, shape: Any, words: list[int], bounds: Sequence[Any], dtype: str) -> np.ndarray:
    """A new array of draws from the distribution `kind`, which "uniform" and "randint" give `bounds`."""
    # RandomState's streams, unlike Generator's, are frozen across NumPy releases.
    generator = np.random.RandomState(np.random.PCG64(words))
    options = {"dtype": np.uint64 if dtype == "uint64" else np.int64} if kind == "randint" else {}
    sample = partial(getattr(generator, kind), *bounds, **options)
    draws = np.empty(math.prod(shape), _dtypes.NUMPY[dtype])
    is_complex = dtype in _dtypes.COMPLEXES
    for part in (draws.real, draws.imag) if is_complex else (draws,):
        for start in range(0, part.size, _DRAWS_AT_ONCE):
            piece = part[start : start + _DRAWS_AT_ONCE]
            values = sample(size=piece.size) * math.sqrt(0.5) if is_complex else sample(size=piece.size)
            # ml_dtypes' releases differ in whether they round to bfloat16 through float32.
            piece[:] = values.astype(np.float32) if dtype == "bfloat16" else values
            if kind == "uniform":
                _step_inside(piece, *bounds)
    return draws.reshape(tuple(shape))


def _step_inside(draws: np.ndarray, low: float, high: float) -> None:
    """Moves those that rounding took out of [low, high) to their neighbours."""
    exact = draws.astype(float)
    for outside, inward in ((exact < low, math.inf), (exact >= high, -math.inf)):
        draws[outside] = np.nextafter(draws[outside], draws.dtype.type(inward))


def _draw(b: Backend, run: Kernel, shape: Shape, *rest: Any) -> Tensor:
    return run(as_shape(shape), *rest[:-1], _drawable(b, rest[-1] or "float32", _dtypes.INEXACTS))


def _uniform(
    b: Backend, run: Kernel, shape: Shape, low: float, high: float, seed: Seed, dtype: str
) -> Tensor:
    require(-math.inf < low < high < math.inf, f"low must be below high, not {low} and {high}")
    return run(as_shape(shape), low, high, seed, _drawable(b, dtype or "float32", _dtypes.FLOATS))


def _randint(b: Backend, run: Kernel, shape: Shape, low: int, high: int, seed: Seed, dtype: str) -> Tensor:
    dtype = _drawable(b, dtype or "int64", _dtypes.INTEGERS)
    least, most = _dtypes.INTEGER_RANGE[dtype]
    require(
        least <= integer(low, "low") < integer(high, "high") <= most + 1,
        f"[{low}, {high}) is empty or beyond {dtype}",
    )
    return run(as_shape(shape), low, high, seed, dtype)


def _drawable(b: Backend, dtype: str, among: tuple[str, ...]) -> str:
    if b._require_dtype(dtype) not in among:
        raise DTypeError(f"Unsupported dtype {dtype}; this op takes {', '.join(among)}")
    return dtype


def hash_keys(words: list[int]) -> list[int]:
    """Two 32-bit keys that depend on all of a seed's words."""
    keys = [0x243F6A88, 0x13198A2E]
    for word in words:
        for _ in range(2):
            keys = [keys[1], (keys[0] + word + keys[1] * 0x2C1B3C6D + keys[1] // 2**13) % 2**32]
    return keys


def dropout_rule(b: Backend, p: float, seed: Seed) -> tuple[Sequence[Any], int, float]:
    """The hash's keys, the least hash of a position that is kept, and what its element is multiplied by."""
    return b._hash_keys(_words(seed)), round(p * 2**32), 1 / (1 - p) if p < 1 else 0.0


def _hashes_reach(b: Backend, shape: tuple[int, ...], keys: Sequence[Any], least: int) -> Tensor:
    """Whether each position's 32 random bits are at least `least`."""
    if b.device == "cpu" and isinstance(keys[0], int):
        return b.from_host(_on_host(math.prod(shape), keys, least).reshape(shape))
    return b.greater_equal(_hashed_positions(b, shape, keys), least)


def _on_host(count: int, keys: Sequence[int], least: int) -> np.ndarray:
    """The same hash in 32 bits and in pieces that stay in the cache, which is several times as fast."""
    reached = np.zeros(count, bool)
    for start in range(0, count if least <= _WORD else 0, _DRAWS_AT_ONCE):
        bits = np.arange(min(_DRAWS_AT_ONCE, count - start), dtype=np.uint32) + np.uint32(start & _WORD)
        for key, factor in zip(keys, HASH_FACTORS, strict=True):
            bits += np.uint32(key)
            bits ^= bits >> 15
            bits *= np.uint32(factor)
        reached[start : start + bits.size] = bits >= least
    return reached


def _hashed_positions(b: Backend, shape: tuple[int, ...], keys: Sequence[Any]) -> Tensor:
    """32 random bits an element, in integer ops on the device, so that a compiler can trace them."""
    bits = b.arange(math.prod(shape))
    for key, factor in zip(keys, HASH_FACTORS, strict=True):
        bits = b.bitwise_and(b.add(bits, key), _WORD)
        bits = b.multiply(
            b.bitwise_xor(bits, b._kernels["bitwise_right_shift"]["int64"](bits, b._scalar(15, "int64"))),
            factor,
        )
    return b.reshape(b.bitwise_and(bits, _WORD), shape)


class Random:
    def _draw_on_host(self: Backend, *request: Any) -> Tensor:
        """`host_draws(*request)` on the device."""
        return self.from_host(host_draws(*request))

    def _hash_keys(self: Backend, words: list[int]) -> Sequence[Any]:
        """`hash_keys(words)`, as numbers or 0-d tensors."""
        return hash_keys(words)

    @creation(ONCE, INEXACT, contract=_draw, example=Example((2, 3), seed=1, dtype=CALL_DTYPE))
    def normal(self: Backend, shape: Shape, *, seed: Seed, dtype: str = "float32") -> Tensor:
        """Standard normal draws. Complex ones have variance 1 in all, half in each part."""
        return self._draw_on_host("standard_normal", shape, _words(seed), (), dtype)

    @creation(ONCE, FLOATING, contract=_uniform, example=Example((2, 3), seed=1, dtype=CALL_DTYPE))
    def uniform(
        self: Backend,
        shape: Shape,
        low: float = 0.0,
        high: float = 1.0,
        *,
        seed: Seed,
        dtype: str = "float32",
    ) -> Tensor:
        """Draws from [low, high), also after rounding to `dtype`."""
        return self._draw_on_host("uniform", shape, _words(seed), (low, high), dtype)

    @creation(ONCE, INTEGER, contract=_randint, example=Example((2, 3), 0, 9, seed=1, dtype=CALL_DTYPE))
    def randint(
        self: Backend, shape: Shape, low: int, high: int, *, seed: Seed, dtype: str = "int64"
    ) -> Tensor:
        """Integers from [low, high)."""
        return self._draw_on_host("randint", shape, _words(seed), (low, high), dtype)

    @reduction(
        ANALYTIC,
        FLOATING,
        operands=("logits",),
        check=lambda b, logits, seed: require(logits.ndim > 0, "needs classes on the last axis"),
        differentiable=False,
        example=Example(MATRIX, seed=(1, 2)),
    )
    def categorical(self: Backend, logits: Tensor, *, seed: Seed) -> Tensor:
        """A class for each row, drawn from softmax(logits) over the last axis."""
        noise = self._draw_on_host("gumbel", tuple(logits.shape), _words(seed), (), self.dtype(logits))
        logits = self.stop_gradient(logits)
        return self.argmax(
            self.add(self.subtract(logits, self.max(logits, axis=-1, keepdims=True)), noise), axis=-1
        )

    @elementwise(
        ALGEBRAIC,
        FLOATING,
        check=lambda b, x, p, seed: require(0 <= p <= 1, f"p must be from 0 to 1, not {p}"),
        example=Example(MATRIX, 0.5, seed=(1, 2)),
    )
    def dropout(self: Backend, x: Tensor, p: float, *, seed: Seed) -> Tensor:
        """`x` with each element zeroed with probability `p`, and the others divided by 1 − p."""
        if p == 0:
            return x
        keys, least, gain = dropout_rule(self, p, seed)
        return self.where(_hashes_reach(self, tuple(x.shape), keys, least), self.multiply(x, gain), 0)
