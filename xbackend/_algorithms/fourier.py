"""The discrete Fourier transform from matrix products, for the modes and for a framework that has none."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend

# Up to this length a transform is one product, once its factors of 4 are taken out.
_DIRECT = 64


def _roots(numerators: np.ndarray, order: int) -> np.ndarray:
    """exp(−2πi × numerators / order). Whole quarter turns are taken out, so that ±1 and ±i are exact."""
    quarters, rest = np.divmod(4 * (numerators % order), order)
    return np.array([1, -1j, -1, 1j])[quarters] * np.exp(-0.5j * np.pi * rest / order)


def _table(b: Backend, rows: int, columns: int, order: int, like: Tensor) -> Tensor:
    return b.asarray(_roots(np.outer(np.arange(rows), np.arange(columns)), order), b.dtype(like))


def dft(b: Backend, x: Tensor) -> Tensor:
    """Along the last axis of the complex `x`, with no scaling, by Cooley and Tukey's steps."""
    *batch, length = x.shape
    if length == 4:
        return _of_four(b, x)
    if length <= _DIRECT and length % 4:
        return b.matmul(x, _table(b, length, length, length, x))
    factors = (factor for factor in range(math.isqrt(length), 0, -1) if length % factor == 0)
    rows = length // 4 if length <= _DIRECT else next(factors)
    if rows == 1:
        return _by_convolution(b, x)
    columns = length // rows
    turned = dft(b, b.matrix_transpose(b.reshape(x, (math.prod(batch), rows, columns))))
    out = dft(b, b.matrix_transpose(b.multiply(turned, _table(b, columns, rows, length, x))))
    return b.reshape(b.matrix_transpose(out), (*batch, length))


def _of_four(b: Backend, x: Tensor) -> Tensor:
    """By sums alone. A mode's product would round small terms by a large one that ±i leaves out of a part."""
    first, second, third, fourth = b.unstack(x, axis=-1)
    even, odd = b.add(first, third), b.add(second, fourth)
    even_gap, odd_gap = b.subtract(first, third), b.subtract(second, fourth)
    turned = b._complex(b.imag(odd_gap), b.negative(b.real(odd_gap)))
    parts = [b.add(even, odd), b.add(even_gap, turned), b.subtract(even, odd), b.subtract(even_gap, turned)]
    return b.stack(parts, axis=-1)


def _by_convolution(b: Backend, x: Tensor) -> Tensor:
    """Bluestein's way with a prime length."""
    length, dtype = x.shape[-1], b.dtype(x)
    size = 1 << (2 * length - 2).bit_length()
    chirp = _roots(np.arange(length) ** 2, 2 * length)
    kernel = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]]).conj()
    chirp, kernel = b.asarray(chirp, dtype), b.asarray(np.fft.fft(kernel) / size, dtype)
    spectrum = b.multiply(dft(b, b._pad(b.multiply(x, chirp), -1, 0, size - length)), kernel)
    return b.multiply(b._slice(b.conj(dft(b, b.conj(spectrum))), -1, 0, length), chirp)
