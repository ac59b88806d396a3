"""Each op's call at a model's sizes: the suite's first sample of it, made large."""

from dataclasses import replace
from typing import Any

import xbackend as xb

from .. import _ops  # noqa: F401 (fills DECLARATIONS)
from .._model.call import Call
from .._model.inputs import Input
from .._model.op import CASE_DTYPE, DECLARATIONS, Sample, sample
from .._ops.channel_norms import RUNNING

# These hold no kernel, or are timed by `bench model`.
_NOT_TIMED = ("autodiff", "conversion", "datatypes", "storage", "training", "transforms")
_TOKENS, _WIDTH, _VOCABULARY = 512, 1024, 32768

_ACTIVATIONS = {"b": 1, "m": _TOKENS, "n": _WIDTH, "k": _WIDTH, "p": _WIDTH}
_MATRICES = {"b": 8, "m": 64, "n": 128, "k": 64}
_HEADS = {"b": 1, "h": 8, "t": _TOKENS, "s": _TOKENS, "d": 64}
_LOGITS = {"b": 1, "m": 16, "n": _VOCABULARY}
_SIGNALS = {"b": 2, "k": 128, "m": 128, "n": 1500}
_IMAGES = {"b": 4, "k": 32, "m": 32, "p": 32, "n": 32}
_SIZES = {
    **dict.fromkeys(("attention", "rope"), _HEADS),
    **dict.fromkeys(("argmax", "top_k", "categorical", "cross_entropy", "log_softmax"), _LOGITS),
    **dict.fromkeys(("diagonal", "trace", "outer", "vector_norm", "matrix_norm"), _ACTIVATIONS),
    **dict.fromkeys(("conv2d", "conv_transpose2d"), _IMAGES),
    **dict.fromkeys(("conv1d", "conv_transpose1d"), _SIGNALS),
    **dict.fromkeys(("max_pool1d", "avg_pool1d"), _SIGNALS),
    **dict.fromkeys(
        ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "interpolate", "batch_norm"),
        _IMAGES | {"k": 64, "p": 56, "n": 56},
    ),
    **{op: {"b": 1, "m": 4096} for op in ("quantize", "dequantize")},
    "conv3d": _IMAGES | {"k": 16, "m": 16},
    "group_norm": {"b": 4, "m": 128, "n": 128},
    "quantized_linear": {"b": 1, "m": 16, "n": 4096},
    "stft": {"b": 1, "n": 160_000},
    "cross": {"b": 1, "m": 2**17},
    "embedding": {"n": 8192, "d": 512, "b": 1, "t": _TOKENS},
    "index_add": {"n": 8192, "m": 512, "p": _TOKENS},
    "slice_update": _HEADS | {"s": 4096},
    "unstack": {"b": _TOKENS, "n": _WIDTH},
}
# The rows of a call, of which the check takes only a few.
_ROW_AXES = "bmtkp"
_CHECKED_ROWS = 4


def _own_samples(shape: tuple[int, int]) -> dict[str, Sample]:
    """Where the suite's first sample has a fixed size, or options that no model uses."""
    made = {"dtype": CASE_DTYPE}
    return {
        **dict.fromkeys(("zeros", "ones", "empty"), Sample(shape, **made)),
        **dict.fromkeys(("normal", "uniform"), Sample(shape, seed=3, **made)),
        "full": Sample(shape, 1, **made),
        "arange": Sample(shape[1], **made),
        "linspace": Sample(-1, 1, shape[1], **made),
        "eye": Sample(shape[1], **made),
        "broadcast_to": Sample(Input(shape[1:]), shape),
        "attention": sample("bhtd", "bhsd", "bhsd", causal=True),
        "rope": sample("bhtd"),
        "categorical": sample("mn", seed=3),
        "dropout": sample("mn", 0.5, seed=3),
        "getitem": Sample(Input("mn"), "1:,::2"),
        "setitem": Sample(Input("mn"), Input("n"), "1"),
        **dict.fromkeys(("irfft", "hfft"), sample("bmn")),
        "stft": sample("bn", 400, hop_length=160, pad_mode="constant"),
        "batch_norm": sample("bkpn", *RUNNING, "k", "k"),
        "top_k": sample("bmn", 50),
        "slice_update": sample("bhsd", "bh1d", 3, 2),
    }


def timed_ops() -> list[str]:
    return [
        name
        for name, family in xb.OPS.items()
        if family not in _NOT_TIMED and "float32" in DECLARATIONS[name].dtypes
    ]


def model_call(op: str, dtype: str, *, quick: bool) -> Call:
    def scaled(length: int) -> int:
        return min(length, 64) if quick else length

    given = _own_samples((scaled(_TOKENS), scaled(_WIDTH))).get(op)
    given = given or next(iter(DECLARATIONS[op].samples.values()))
    sizes = _SIZES.get(op, _MATRICES if xb.OPS[op] == "linalg" else _ACTIVATIONS)
    kwargs: dict[str, Any] = {
        name: dtype if value is CASE_DTYPE else value for name, value in given.kwargs.items()
    }
    return Call(op, given.args, kwargs, dtype=dtype, sizes={axis: scaled(n) for axis, n in sizes.items()})


def with_few_rows(call: Call) -> Call:
    """The judge would take far longer than the timing on the whole call."""
    few = dict.fromkeys([axis for axis in _ROW_AXES if call.sizes.get(axis, 1) != 1], _CHECKED_ROWS)
    return replace(call, sizes={**call.sizes, **few})
