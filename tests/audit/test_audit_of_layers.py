"""The frameworks' own layers and transforms are judged by their ops' references."""

import math

import pytest

import xbackend as xb
from xbackend_suites import audit

IMAGES = (2, 4, 7, 6)
# Each op that the audit should see, with a call of it on `t(*shape)`, and the frameworks that have a kernel.
CALLS = [
    (
        "conv3d",
        lambda b, t: b.conv3d(t(1, 2, 3, 4, 5), t(3, 2, 2, 2, 2), stride=2, padding=1),
        "torch mlx paddle",
    ),
    (
        "conv_transpose2d",
        lambda b, t: b.conv_transpose2d(t(*IMAGES), t(4, 3, 3, 2), None, 2, 1, 1),
        "torch mlx paddle",
    ),
    ("conv_transpose1d", lambda b, t: b.conv_transpose1d(t(2, 4, 7), t(4, 3, 3), None, 2), "torch mlx"),
    ("max_pool2d", lambda b, t: b.max_pool2d(b.relu(t(*IMAGES)), 3, 2, 1), "torch paddle"),
    ("avg_pool2d", lambda b, t: b.avg_pool2d(t(*IMAGES), 3, 2, 1, count_include_pad=False), "torch paddle"),
    ("adaptive_avg_pool2d", lambda b, t: b.adaptive_avg_pool2d(t(*IMAGES), 4), "torch paddle"),
    ("interpolate", lambda b, t: b.interpolate(t(*IMAGES), scale_factor=1.5, mode="bicubic"), "torch paddle"),
    ("interpolate", lambda b, t: b.interpolate(t(*IMAGES), (14, 3)), "torch paddle"),
    ("batch_norm", lambda b, t: b.batch_norm(t(*IMAGES), None, None, t(4), t(4), True).y, "torch paddle"),
    ("batch_norm", lambda b, t: b.batch_norm(t(*IMAGES), b.ones(4), b.ones(4), t(4), t(4)).y, "torch paddle"),
    ("group_norm", lambda b, t: b.group_norm(t(*IMAGES), 2, t(4), t(4)), "torch paddle"),
    ("ifftn", lambda b, t: b.ifftn(b.astype(t(3, 8), "complex64"), norm="ortho"), "torch mlx paddle"),
    ("irfftn", lambda b, t: b.irfftn(b.rfftn(t(4, 5)), s=(4, 5)), "torch mlx paddle"),
    ("eig", lambda b, t: b.eig(b.tril(b.ones((3, 3)), k=1))[0], "torch mlx paddle"),
    (
        "quantized_linear",
        lambda b, t: b.quantized_linear(t(2, 64), *b.quantize(b.stop_gradient(t(3, 64)))),
        "mlx",
    ),
]


@pytest.mark.parametrize(
    ("framework", "op", "call"),
    [pytest.param(name, op, call, id=f"{name}-{op}") for op, call, names in CALLS for name in names.split()],
)
def test_a_sound_call_is_judged_by_its_reference(framework, op, call):
    b, seen = xb.get_backend(f"{framework}-cpu+raw"), []
    numbers = xb.get_backend(f"{framework}-cpu").normal((400,), seed=0)

    def loss(numbers):
        out = call(b, lambda *shape: b.reshape(numbers[: math.prod(shape)], shape))
        return b.sum(b.square(b.abs(out)))

    with xb.observe(lambda observed: seen.append(observed.as_op())):
        loss(numbers)
    assert op in [found.op for found in seen if found]
    with audit() as report:
        b.synchronize(b.backward(loss, numbers))
    assert not report.findings and not [why for why in report.coverage.unjudged if "raised" in why], str(
        report
    )
