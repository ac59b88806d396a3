"""Convolution."""

from typing import Any

import numpy as np

from .._model.dtypes import FLOATS, Array
from .._model.inputs import Input
from .._model.op import Op, sample
from .shared.common import MODEL_DTYPES


def conv2d(
    x: Array,
    weight: Array,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    stride, padding, dilation = (np.broadcast_to(option, 2) for option in (stride, padding, dilation))
    padded = np.zeros((*x.shape[:2], *(x.shape[2:] + 2 * padding)), x.dtype)
    padded[..., padding[0] : padding[0] + x.shape[2], padding[1] : padding[1] + x.shape[3]] = x
    span = (np.array(weight.shape[2:]) - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(span), (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    result = np.concatenate(
        [np.tensordot(part, kernel, ((1, 4, 5), (1, 2, 3))) for part, kernel in pairs], -1
    )
    return np.moveaxis(result + (0 if bias is None else bias), -1, 1)


OPS = [
    Op(
        "conv2d",
        conv2d,
        {
            "plain": sample("bkpn", "mk32", "m", padding=1),
            "no-bias": sample("b2pn", "m223"),
            "stride": sample("b277", "m233", stride=2),
            "stride-past-the-edge": sample("b286", "m232", stride=3, padding=1),
            "wide-padding": sample("1233", "2222", padding=3),
            "dilation": sample("b277", "m232", dilation=2),
            "pairs": sample("b277", "m232", "m", stride=(2, 1), padding=(0, 2), dilation=(1, 2)),
            "groups": sample("b4nn", "6233", "6", groups=2, padding=1),
            "depthwise": sample("b3nn", "6133", groups=3, stride=2, dilation=2, padding=2),
            "pointwise": sample("bkmn", "pk11"),
            "many-channels": sample(Input((1, 33, 9, 9)), Input((17, 33, 3, 3)), padding=1).only(
                *MODEL_DTYPES
            ),
            "bad-channels": sample("b3nn", "m433").raising("ValueError"),
            "kernel-too-large": sample("1122", "1133").raising("ValueError"),
            "64-channels": sample(Input((1, 64, 5, 5)), Input((64, 64, 3, 3)), padding=1).only(*MODEL_DTYPES),
            "all-options": sample(
                "b47n", "6232", "6", stride=2, padding=(1, 2), dilation=2, groups=2
            ).crossed(),
        },
        dtypes=FLOATS,
        promotes=True,
        terms=lambda x, weight, *_, **__: weight[0].size,
        independent={"b": 0},
        nonempty="kpnm",
        any_rank=False,
        longest=4100,
    ),
]
