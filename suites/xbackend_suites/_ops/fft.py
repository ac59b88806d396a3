"""Fourier transforms."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._model.dtypes import FLOATS, INEXACT, Array
from .._model.fills import positive
from .._model.inputs import Input
from .._model.op import CASE_DTYPE, Op, Sample, sample
from .shared.common import ROWS, movement, without_dtype

_OF_REAL_SIGNALS = ("rfft", "ihfft", "rfftn")
_TO_REAL_SIGNALS = ("irfft", "hfft", "irfftn")
_WIDE = ("float64", "complex128")


def _axes(x: Array, s: Any = None, axes: Any = None, **_: Any) -> tuple[int, ...]:
    return tuple(range(-(len(s) if s else x.ndim), 0) if axes is None else axes)


def _several(name: str, x: Array, s: Any = None, axes: Any = None, norm: Any = "backward") -> Array:
    axes = _axes(x, s, axes)
    s = s and [x.shape[axis] if length == -1 else length for length, axis in zip(s, axes, strict=True)]
    return getattr(np.fft, name)(x, s, axes, norm)


def _one(name: str, x: Array, n: Any = None, axis: int = -1, norm: Any = "backward") -> Array:
    if n is None and name in _TO_REAL_SIGNALS and x.shape[axis] < 2:
        raise ValueError("the signal would be empty")
    return getattr(np.fft, name)(x, n, axis, norm)


def _transform(name: str, samples: dict[str, Sample]) -> Op:
    is_single = not name.endswith("n")

    def axes(x: Array, axis: int = -1, **options: Any) -> tuple[int, ...]:
        return (axis,) if is_single else _axes(x, **options)

    kinds = ("float32", "float64") if name in _TO_REAL_SIGNALS else ("complex64", "complex128")
    return Op(
        name,
        partial(_one if is_single else _several, name),
        samples,
        dtypes=FLOATS if name in _OF_REAL_SIGNALS else INEXACT,
        result=lambda dtype: kinds[dtype in _WIDE],
        terms=lambda x, **options: 4 + math.prod(x.shape[axis] for axis in axes(x, **options)),
        unspecified=lambda x, **options: ~np.isfinite(x).all(axes(x, **options), keepdims=True),
        independent=ROWS if is_single else {"b": 0},
        nonempty="n" if is_single else "mn",
    )


def _single(name: str) -> Op:
    # One element would be half of an empty signal.
    plain = sample("bmn", n=8) if name in _TO_REAL_SIGNALS else sample("bmn")
    return _transform(
        name,
        {
            "plain": plain,
            "default-length": sample("b6"),
            "first-axis": sample("6n", axis=0).alone(),
            **{f"n={n}": sample("bn", n=n).alone() for n in (1, 3, 12)},
            **{norm: sample("b6", norm=norm).alone() for norm in ("ortho", "forward")},
            **{f"length-{n}": sample(Input((2, n))).only("float32") for n in (400, 1024, 1031)},
            "bad-length": sample("bn", n=0).raising("ValueError"),
            "all-options": sample("bnm", n=7, axis=-2, norm="ortho").crossed(),
        },
    )


def _multiple(name: str) -> Op:
    plain = {"s": (4, 7)} if name in _TO_REAL_SIGNALS else {}
    return _transform(
        name,
        {
            "plain": sample("bmn", axes=(-2, -1), **plain),
            "every-axis": sample("346"),
            "reversed-axes": sample("645", axes=(2, 0)).alone(),
            "own-length": sample("346", s=(-1, 5), axes=(0, 2)).alone(),
            "forward": sample("46", norm="forward").alone(),
            "image": sample(Input((32, 48))).only("float32"),
            "all-options": sample("bmn", s=(4, 3), axes=(-1, -2), norm="ortho").crossed(),
        },
    )


def _frequencies(name: str) -> Op:
    return Op(
        name,
        lambda n, d=1.0, dtype=None: getattr(np.fft, name)(n, d),
        {
            "even": Sample(8, dtype=CASE_DTYPE),
            "odd": Sample(7, d=0.3, dtype=CASE_DTYPE),
            "one": Sample(1, dtype=CASE_DTYPE),
            "long": Sample(4101, d=0.25, dtype=CASE_DTYPE).only(*FLOATS),
            "no-dtype": without_dtype("float32", 6),
        },
        dtypes=FLOATS,
        scale="relative",
        differentiable=False,
    )


def _shift(name: str) -> Op:
    samples = {
        "last-axis": sample("bmn", axes=-1),
        "every-axis": sample("bmn"),
        "two-axes": sample("kmn", axes=(2, 0)),
    }
    return movement(name, lambda x, axes=None: getattr(np.fft, name)(x, axes) if x.ndim else x, samples)


def _frames(
    x: Array,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "reflect",
    **_: Any,
) -> Array:
    taps = win_length or n_fft
    mode: Any = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
    padded = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (n_fft // 2 * center,) * 2], mode)
    frames = np.lib.stride_tricks.sliding_window_view(padded, n_fft, -1)[..., :: hop_length or n_fft // 4, :]
    before = (n_fft - taps) // 2
    return np.swapaxes(
        frames * np.pad(np.ones(taps) if window is None else window, (before, n_fft - taps - before)), -1, -2
    )


def _stft(
    x: Array,
    n_fft: int,
    normalized: bool = False,
    onesided: Any = None,
    return_complex: bool = True,
    **framing: Any,
) -> Array:
    frames = _frames(x, n_fft, **framing)
    out = np.fft.fft(frames, axis=-2, norm="ortho" if normalized else "backward")
    out = (
        out[..., : n_fft // 2 + 1, :] if (frames.dtype.kind != "c" if onesided is None else onesided) else out
    )
    return out if return_complex else np.stack([out.real, out.imag], -1)


def _spoilt_frames(x: Array, n_fft: int, return_complex: bool = True, **options: Any) -> Array:
    spoilt: Any = ~np.isfinite(_frames(x, n_fft, **options)).all(-2, keepdims=True)
    return spoilt if return_complex else spoilt[..., None]


_FRAMING: dict[str, Any] = {
    "hop_length": 3,
    "win_length": 5,
    "window": Input("5", positive),
    "pad_mode": "constant",
    "normalized": True,
}

OPS = [
    *map(_single, ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")),
    *map(_multiple, ("fftn", "ifftn", "rfftn", "irfftn")),
    *map(_frequencies, ("fftfreq", "rfftfreq")),
    *map(_shift, ("fftshift", "ifftshift")),
    Op(
        "stft",
        _stft,
        {
            "plain": sample("bn", 4, hop_length=2, window=Input("4", positive), pad_mode="constant"),
            "defaults": sample("b9", 8),
            "odd-frames": sample("9", 5, hop_length=2, center=False),
            **{
                mode: sample("b9", 6, hop_length=4, pad_mode=mode).alone()
                for mode in ("replicate", "circular")
            },
            "speech": sample(Input((1, 1600)), 400, hop_length=160, window=Input((400,), positive)).only(
                "float32"
            ),
            "too-short": sample("b5", 8, center=False).raising("ValueError"),
            "two-sided": sample("bn", 8, **_FRAMING, onesided=False).crossed(),
            "all-options": sample("b9", 8, **_FRAMING, center=False, onesided=False, return_complex=False)
            .overriding(result=lambda dtype: ("float32", "float64")[dtype in _WIDE])
            .alone(),
        },
        dtypes=INEXACT,
        result=lambda dtype: ("complex64", "complex128")[dtype in _WIDE],
        terms=lambda x, n_fft, **_: 4 + n_fft,
        unspecified=_spoilt_frames,
        independent={"b": 0},
        nonempty="n",
        longest=4100,
    ),
]
