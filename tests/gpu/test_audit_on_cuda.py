import pytest
import torch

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
    assert report.coverage.by_reference["gradient of attention"] == 1
    assert any(name.endswith("batch_norm_backward") for name in report.coverage.by_float64)
