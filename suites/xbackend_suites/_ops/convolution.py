"""Convolutions."""

import math
from typing import Any

import numpy as np

from .._model.dtypes import FLOATS, Array
from .._model.inputs import Input
from .._model.op import Op, Sample, sample
from .shared.common import MODEL_DTYPES
from .shared.windows import each_axis, last_axes, sliding, with_margins


def _convolution(
    x: Array,
    weight: Array,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    (stride, dilation), rank = each_axis(x, stride, dilation), x.ndim
    if isinstance(padding, str):
        total = (np.array(weight.shape[2:]) - 1) * dilation * (padding == "same")
        padded = with_margins(x, total // 2, total - total // 2)
    else:
        padded = with_margins(x, margins := each_axis(x, padding)[0], margins)
    windows = sliding(padded, weight.shape[2:], stride, dilation)
    lengths, depth = windows.shape[2:rank], weight[0].size
    patches = np.moveaxis(windows, 1, rank - 1).reshape(len(x) * math.prod(lengths), groups, depth)
    result = np.swapaxes(patches, 0, 1) @ np.swapaxes(weight.reshape(groups, -1, depth), 1, 2)
    result = np.swapaxes(result, 0, 1).reshape(len(x), *lengths, len(weight))
    return np.moveaxis(result + (0 if bias is None else bias), -1, 1)


def _transposed(
    x: Array,
    weight: Array,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    stride, padding, extra, dilation = each_axis(x, stride, padding, output_padding, dilation)
    spans = (np.array(x.shape[2:]) - 1) * stride + 1
    whole = spans + (np.array(weight.shape[2:]) - 1) * dilation + extra
    if (whole <= 2 * padding).any() or (extra >= np.maximum(stride, dilation)).any():
        raise ValueError("the options don't fit")
    by_group = x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    terms = np.swapaxes(weight.reshape(groups, len(weight) // groups, -1), 1, 2) @ by_group
    terms = terms.reshape(len(x), groups * weight.shape[1], *weight.shape[2:], *x.shape[2:])
    result = np.zeros((*terms.shape[:2], *whole))
    for tap in np.ndindex(weight.shape[2:]):
        starts = tap * dilation
        result[last_axes(starts, starts + spans, stride)] += terms[(slice(None), slice(None), *tap)]
    kept = result[last_axes(padding, whole - padding)]
    return kept if bias is None else kept + bias.reshape(-1, *[1] * (x.ndim - 2))


def _declared(name: str, samples: dict[str, Sample]) -> Op:
    is_transposed = "transpose" in name
    return Op(
        name,
        _transposed if is_transposed else _convolution,
        samples,
        dtypes=FLOATS,
        promotes=True,
        terms=lambda x, weight, *_, **__: (weight[:, 0] if is_transposed else weight[0]).size,
        independent={"b": 0},
        nonempty="kpnm",
        any_rank=False,
        longest=4100,
    )


OPS = [
    _declared(
        "conv2d",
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
            "same": sample("b277", "m223", padding="same", dilation=(3, 1)).alone(),
        },
    ),
    _declared(
        "conv1d",
        {
            "plain": sample("bkn", "mk3", "m", padding=1),
            "stride-past-the-edge": sample("b29", "m23", stride=4, padding=1),
            "wide-padding": sample("123", "222", padding=3).alone(),
            "depthwise": sample("b3n", "614", groups=3, padding=3).alone(),
            "same": sample("b2n", "m24", padding="same").alone(),
            "long-kernel": sample(Input((1, 2, 90)), Input((3, 2, 31)), stride=5).only(*MODEL_DTYPES),
            "80-channels": sample(Input((1, 80, 40)), Input((64, 80, 3)), padding=1).only(*MODEL_DTYPES),
            "kernel-too-large": sample("112", "113").raising("ValueError"),
            "all-options": sample("b4n", "622", "6", stride=2, padding=2, dilation=2, groups=2).crossed(),
        },
    ),
    _declared(
        "conv3d",
        {
            "plain": sample("bk2pn", "mk232", "m", padding=(0, 1, 1)),
            "patches": sample("b3466", "m3233", stride=(2, 3, 3)).alone(),
            "depthwise": sample("b3344", "31333", groups=3, padding=1).alone(),
            "bad-channels": sample("b3444", "m4222").raising("ValueError"),
            "all-options": sample(
                "b434n", "62222", "6", stride=2, padding=(0, 1, 2), dilation=2, groups=2
            ).crossed(),
        },
    ),
    _declared(
        "conv_transpose1d",
        {
            "plain": sample("bkn", "km4", "m", stride=2, padding=1),
            "no-options": sample("b2n", "2m3"),
            "gaps": sample("b2n", "2m2", stride=3).alone(),
            "wide-padding": sample("129", "222", padding=3).alone(),
            "output-padding": sample("b2n", "2m3", stride=3, output_padding=2).alone(),
            "output-padding-by-dilation": sample("b2n", "2m3", dilation=3, output_padding=2).alone(),
            "bad-output-padding": sample("b2n", "2m3", output_padding=1)
            .raising("ValueError")
            .having(convention="any output_padding"),
            "all-options": sample(
                "b4n", "433", "6", stride=2, padding=1, output_padding=1, groups=2, dilation=2
            ).crossed(),
        },
    ),
    _declared(
        "conv_transpose2d",
        {
            "plain": sample("bkpn", "km32", "m", stride=2, padding=(1, 0)),
            "no-options": sample("b2pn", "2m23"),
            "gaps": sample("b234", "2m22", stride=3).alone(),
            "wide-padding": sample("1277", "2222", padding=3).alone(),
            "depthwise": sample("b344", "3144", stride=2, padding=1, groups=3).alone(),
            "64-channels": sample(Input((1, 64, 4, 4)), Input((64, 32, 4, 4)), stride=2, padding=1).only(
                *MODEL_DTYPES
            ),
            "bad-channels": sample("b3nn", "4m22").raising("ValueError"),
            "all-options": sample(
                "b43n", "4332", "6", stride=(2, 3), padding=1, output_padding=(1, 2), groups=2, dilation=2
            ).crossed(),
        },
    ),
]
