import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from xbackend_suites import audit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cudnns_layers_and_fused_attention_raise_no_alarm(dtype):
    nn = torch.nn
    torch.manual_seed(0)
    stem = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.AdaptiveAvgPool2d(8), nn.Flatten(2)]
    model = nn.Sequential(*stem, nn.TransformerEncoderLayer(64, 2, 128, 0, batch_first=True)).to(
        "cuda", dtype
    )
    with audit() as report:
        model(torch.randn(4, 3, 18, 18, device="cuda", dtype=dtype)).float().sin().mean().backward()
    assert report.findings == [], str(report)
    if dtype == torch.float32:  # in 16 bits the kernel may be cuDNN's, whose gradient is not repeated
        assert report.coverage.by_reference["gradient of attention"] == 1
    judged = {*report.coverage.by_reference, *report.coverage.by_float64}
    assert judged & {"gradient of attention", "_scaled_dot_product_cudnn_attention_backward"}
    assert any(name.endswith("batch_norm_backward") for name in report.coverage.by_float64)


def test_cudnns_attention_keeps_its_gradient_and_a_wrong_one_is_named():
    torch.manual_seed(0)
    q, k, v = (torch.randn(1, 5, 72, 64).cuda().bfloat16().requires_grad_() for _ in range(3))
    turned = torch.randn(1, 72, 5, 64).cuda().bfloat16().transpose(1, 2)

    def gradient(kernel, cotangent):
        with sdpa_kernel(kernel):
            return torch.autograd.grad(
                torch.nn.functional.scaled_dot_product_attention(q, k, v), v, cotangent
            )[0]

    right = gradient(SDPBackend.MATH, turned)
    for cotangent in (turned, turned.contiguous()):
        with audit() as report:
            is_right = torch.allclose(gradient(SDPBackend.CUDNN_ATTENTION, cotangent), right, atol=0.05)
        # Only a release that has the fault gets the second layout wrong.
        assert is_right or cotangent is not turned
        assert [found.cause for found in report.findings] == ["torch-attention-gradient-stale-layout"][
            is_right:
        ]
