"""Fourier transforms: the standard's `fft` extension, and `stft`.

A complex result is complex64, or complex128 for 64-bit parts. With NaN or inf in a signal, its whole
transform is unspecified.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._algorithms.fourier import dft
from .._algorithms.linalg.matrices import divide_by_real
from .._algorithms.windows import Window, windows
from .._core.arguments import as_tuple, integer, many_axes, one_axis, require, with_length
from .._core.declare import ALGEBRAIC, EXACT, creation, movement, product
from .._core.dtypes import COMPLEX_OF, COMPLEXES, FLOATING, FLOATS, INEXACT, REAL_OF, Domain
from .._core.example import CALL_DTYPE, VECTOR, Example, Sample
from .._core.op import Axes, Kernel, Tensor, op_names, ops_where

if TYPE_CHECKING:
    from .._backend import Backend

Norm = Literal["backward", "ortho", "forward"]
Lengths = Sequence[int] | None
# The norm at which the opposite transform has the same factor.
_OPPOSITE: dict[str, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
# Whether a transform's signal is whole and complex, real, or the first half of a Hermitian one.
_Signal = Literal["complex", "real", "half"]


def _in_working_dtype(b: Backend, x: Tensor, *, real: bool) -> Tensor:
    dtype = b._require_dtype(COMPLEX_OF[b.dtype(x)])
    return b._cast(x, REAL_OF[dtype] if real else dtype)


def _fitted(b: Backend, x: Tensor, axis: int, length: int) -> Tensor:
    return b._pad(b._slice(x, axis, 0, length), axis, 0, max(length - x.shape[axis], 0))


def _transform(signal: _Signal, b: Backend, run: Kernel, x: Tensor, s: Any, axes: Any, norm: str) -> Tensor:
    """The kernel gets a signal of just the right lengths, in the dtype that it computes in."""
    require(norm in _OPPOSITE, f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    axes = many_axes(tuple(range(-len(as_tuple(s)), 0)) if axes is None and s is not None else axes, x.ndim)
    given = [-1] * len(axes) if s is None else [integer(length, "a length") for length in as_tuple(s)]
    require(len(given) == len(axes) > 0, "needs some axes, and a length for each or none")
    lengths = [x.shape[axis] if length == -1 else length for length, axis in zip(given, axes, strict=True)]
    if signal == "half" and given[-1] == -1:
        lengths[-1] = 2 * (lengths[-1] - 1)
    require(min(lengths) > 0, f"a transform's lengths must be positive, not {tuple(lengths)}")
    x, half = _in_working_dtype(b, x, real=signal == "real"), lengths[-1] // 2 + 1
    for axis, length in zip(axes, [*lengths[:-1], half] if signal == "half" else lengths, strict=True):
        x = _fitted(b, x, axis, length)
    if 0 not in x.shape:
        return run(x, tuple(lengths), axes, norm)
    if signal == "half":
        return b.reshape(b.real(x), with_length(x.shape, axes[-1], lengths[-1]))
    return b._cast(b._slice(x, axes[-1], 0, half) if signal == "real" else x, COMPLEX_OF[b.dtype(x)])


def _one_transform(
    signal: _Signal, b: Backend, run: Kernel, x: Tensor, n: int | None, axis: int, norm: str
) -> Tensor:
    require(n is None or n > 0, f"n must be positive, not {n}")

    def along_one(x: Tensor, lengths: tuple[int], axes: tuple[int], norm: str) -> Tensor:
        return run(x, *lengths, *axes, norm)

    return _transform(signal, b, along_one, x, n, one_axis(axis, x.ndim), norm)


def _frequencies(b: Backend, run: Kernel, n: int, d: float, dtype: str | None) -> Tensor:
    require(n > 0 and d != 0, "n must be positive, and d must not be 0")
    require(b._require_dtype(dtype or "float32") in FLOATS, f"dtype must be real floating, not {dtype}")
    return run(n, d, dtype or "float32")


def _shift(b: Backend, run: Kernel, x: Tensor, axes: Axes) -> Tensor:
    axes = many_axes(axes, x.ndim)
    return run(x, axes) if axes and 0 not in x.shape else b._adopt(x, True)


def _stft(
    b: Backend, run: Kernel, x: Tensor, n_fft: int, hop: Any, taps: Any, window: Tensor, *options: Any
) -> Tensor:
    center, pad_mode, normalized, onesided, return_complex = options
    hop, taps = n_fft // 4 if hop is None else hop, n_fft if taps is None else taps
    is_real = b.dtype(x) not in COMPLEXES
    require(x.ndim > 0 and x.shape[-1] > 0, "needs a signal of the shape (..., samples)")
    require(0 < taps <= n_fft and hop > 0, "needs 0 < win_length ≤ n_fft, and a positive hop_length")
    require(window is None or tuple(window.shape) == (taps,), f"window must have the shape ({taps},)")
    require(is_real or not onesided, "a complex signal has no one-sided transform")
    modes: dict[str, Any] = {
        "reflect": "reflect",
        "constant": "constant",
        "replicate": "edge",
        "circular": "wrap",
    }
    require(pad_mode in modes, f"pad_mode must be one of {', '.join(modes)}, not {pad_mode!r}")
    x, onesided = _in_working_dtype(b, x, real=is_real), is_real if onesided is None else onesided
    window = b.ones(taps, dtype=b.dtype(x)) if window is None else b._cast(window, b.dtype(x))
    rows = b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    rows = b.pad(rows, ((0, 0), (n_fft // 2,) * 2), modes[pad_mode]) if center else rows
    require(n_fft <= rows.shape[-1], "n_fft is longer than the padded signal")
    out = run(rows, n_fft, hop, taps, window, False, "constant", normalized, onesided, True)
    out = b.reshape(out, (*x.shape[:-1], *out.shape[1:]))
    return out if return_complex else b.stack([b.real(out), b.imag(out)], axis=-1)


def _mirrored(b: Backend, x: Tensor, axis: int, n: int) -> Tensor:
    """The Hermitian signal of length `n` that starts with `x`."""
    return b.concat([x, b.conj(b.flip(b._slice(x, axis, 1, (n + 1) // 2), axis=axis))], axis=axis)


def _rfft_gradient(b: Backend, g: Tensor, y: Tensor, x: Tensor, n: int, axis: int, norm: str) -> Tensor:
    return b.real(b.ifft(g, n=n, axis=axis, norm=_OPPOSITE[norm]))


def _irfft_gradient(b: Backend, g: Tensor, y: Tensor, x: Tensor, n: int, axis: int, norm: str) -> Tensor:
    uses = [1 if 2 * at in (0, n) else 2 for at in range(x.shape[axis])]
    weights = b.reshape(b.asarray(uses, b.dtype(g)), with_length((1,) * x.ndim, axis, len(uses)))
    return b.multiply(b.rfft(g, axis=axis, norm=_OPPOSITE[norm]), weights)


def _declared(contract: Kernel, signal: _Signal, gradient: Kernel | None = None) -> Any:
    domain = FLOATING if signal == "real" else INEXACT
    return product(ALGEBRAIC, domain, widens=False, contract=partial(contract, signal), gradient=gradient)


def _along_each(transform: Kernel, x: Tensor, axes: Any, norm: str) -> Tensor:
    return functools.reduce(lambda x, axis: transform(x, axis=axis, norm=norm), axes, x)


class Fourier:
    @_declared(
        _one_transform,
        "complex",
        lambda b, g, y, x, n, axis, norm: b.ifft(g, axis=axis, norm=_OPPOSITE[norm]),
    )
    def fft(
        self: Backend, x: Tensor, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
    ) -> Tensor:
        """Σⱼ xⱼ exp(−2πi jk / n) along `axis`, with `x` cut, or padded with zeros, to the length `n`.

        `norm` names the direction that divides by n; with "ortho" both divide by √n.
        """
        out = self.moveaxis(dft(self, self.moveaxis(x, axis, -1)), -1, axis)
        return (
            out
            if norm == "backward"
            else divide_by_real(self, out, x.shape[axis] ** (0.5 if norm == "ortho" else 1))
        )

    @_declared(
        _one_transform, "complex", lambda b, g, y, x, n, axis, norm: b.fft(g, axis=axis, norm=_OPPOSITE[norm])
    )
    def ifft(
        self: Backend, x: Tensor, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
    ) -> Tensor:
        """The inverse of `fft`."""
        return self.conj(self.fft(self.conj(x), axis=axis, norm=_OPPOSITE[norm]))

    @_declared(_one_transform, "real", _rfft_gradient)
    def rfft(
        self: Backend, x: Tensor, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
    ) -> Tensor:
        """The first n // 2 + 1 elements of the `fft` of a real signal."""
        return self._slice(self.fft(x, axis=axis, norm=norm), axis, 0, x.shape[axis] // 2 + 1)

    @_declared(_one_transform, "half", _irfft_gradient)
    def irfft(
        self: Backend, x: Tensor, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
    ) -> Tensor:
        """The inverse of `rfft`, for a signal of length `n`: by default the even one, 2 (M − 1).

        The imaginary parts that no real signal's transform has, at 0 and at n / 2, are ignored.
        """
        assert n is not None
        return self.real(self.ifft(_mirrored(self, x, axis, n), axis=axis, norm=norm))

    @_declared(_one_transform, "half")
    def hfft(
        self: Backend, x: Tensor, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
    ) -> Tensor:
        """The `fft`, which is real, of the Hermitian signal of length `n` that starts with `x`."""
        return self.irfft(self.conj(x), n=n, axis=axis, norm=_OPPOSITE[norm])

    @_declared(_one_transform, "real")
    def ihfft(
        self: Backend, x: Tensor, *, n: int | None = None, axis: int = -1, norm: Norm = "backward"
    ) -> Tensor:
        """The inverse of `hfft`."""
        return self.conj(self.rfft(x, axis=axis, norm=_OPPOSITE[norm]))

    @_declared(_transform, "complex")
    def fftn(
        self: Backend, x: Tensor, *, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
    ) -> Tensor:
        """`fft` along each of `axes`, by default all, at the lengths `s`, where −1 is the axis's own."""
        return _along_each(self.fft, x, axes, norm)

    @_declared(_transform, "complex")
    def ifftn(
        self: Backend, x: Tensor, *, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
    ) -> Tensor:
        """The inverse of `fftn`."""
        return _along_each(self.ifft, x, axes, norm)

    @_declared(_transform, "real")
    def rfftn(
        self: Backend, x: Tensor, *, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
    ) -> Tensor:
        """`rfft` along the last of `axes`, then `fft` along the others."""
        assert axes is not None
        return _along_each(self.fft, self.rfft(x, axis=axes[-1], norm=norm), axes[:-1], norm)

    @_declared(_transform, "half")
    def irfftn(
        self: Backend, x: Tensor, *, s: Lengths = None, axes: Lengths = None, norm: Norm = "backward"
    ) -> Tensor:
        """The inverse of `rfftn`: `ifft` along the other axes, then `irfft` along the last."""
        assert axes is not None and s is not None
        return self.irfft(_along_each(self.ifft, x, axes[:-1], norm), n=s[-1], axis=axes[-1], norm=norm)

    @creation(ALGEBRAIC, Domain(FLOATS), contract=_frequencies, example=Example(4, dtype=CALL_DTYPE))
    def fftfreq(self: Backend, n: int, *, d: float = 1.0, dtype: str | None = None) -> Tensor:
        """The frequency of each element of an `fft` of `n` samples that are `d` apart; float32 by default."""
        return self.asarray(np.fft.fftfreq(n, d), dtype)

    @creation(ALGEBRAIC, Domain(FLOATS), contract=_frequencies, example=Example(4, dtype=CALL_DTYPE))
    def rfftfreq(self: Backend, n: int, *, d: float = 1.0, dtype: str | None = None) -> Tensor:
        """The same for `rfft`."""
        return self.asarray(np.fft.rfftfreq(n, d), dtype)

    @movement(EXACT, contract=_shift)
    def fftshift(self: Backend, x: Tensor, *, axes: Axes = None) -> Tensor:
        """`x` rolled along `axes`, by default all, so that the frequency 0 is in the middle."""
        return self.roll(x, tuple(x.shape[axis] // 2 for axis in as_tuple(axes)), axis=axes)

    @movement(EXACT, contract=_shift)
    def ifftshift(self: Backend, x: Tensor, *, axes: Axes = None) -> Tensor:
        """The inverse of `fftshift`."""
        return self.roll(x, tuple(-(x.shape[axis] // 2) for axis in as_tuple(axes)), axis=axes)

    @product(
        ALGEBRAIC,
        INEXACT,
        operands=("x", "window"),
        widens=False,
        contract=_stft,
        example=Example(Sample(2, 8), 4, 2, None, VECTOR, False),
    )
    def stft(
        self: Backend,
        x: Tensor,
        n_fft: int,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: Tensor | None = None,
        center: bool = True,
        pad_mode: Literal["reflect", "constant", "replicate", "circular"] = "reflect",
        normalized: bool = False,
        onesided: bool | None = None,
        return_complex: bool = True,
    ) -> Tensor:
        """The `fft` of each frame of `x` (..., samples) times `window`, as (..., frequencies, frames).

        Frames are `n_fft` long and `hop_length` apart, by default n_fft // 4. A shorter window is centred in
        the frame. `center` pads the signal by n_fft // 2 at each end. A real signal's result is `onesided`,
        as `rfft`'s, unless that is False. Without `return_complex`, a last axis holds the two parts.
        """
        assert hop_length is not None and win_length is not None
        spare = n_fft - win_length
        frames = self.multiply(
            windows(self, x, 1, Window(n_fft, hop_length), 2),
            self._pad(window, 0, spare // 2, spare - spare // 2),
        )
        out = (self.rfft if onesided else self.fft)(frames, norm="ortho" if normalized else "backward")
        return self.matrix_transpose(out)


BASIC_TRANSFORMS = op_names("fft", "ifft", "rfft", "irfft")
# Their bodies are made of those four.
DERIVED_TRANSFORMS = op_names("hfft", "ihfft", "fftn", "ifftn", "rfftn", "irfftn")
TRANSFORMS = BASIC_TRANSFORMS + DERIVED_TRANSFORMS


class FftNamespace:
    """`b.fft`: the op of that name, and the backend's methods under the names of the standard's extension."""

    def __init__(self, b: Backend) -> None:
        self.fft = vars(b)["fft"]
        functools.update_wrapper(self, self.fft, updated=())
        for name in ops_where(lambda op: op.family == "fft" and op.name != "fft"):
            setattr(self, name, getattr(b, name))

    def __call__(self, *args: Any, **keywords: Any) -> Tensor:
        return self.fft(*args, **keywords)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Kernel: ...
