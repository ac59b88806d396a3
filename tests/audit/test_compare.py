"""`compare`, on mlx-lm's Llama against transformers'."""

import mlx.core as mx
import mlx.nn
import numpy as np
import paddle
import pytest
import torch
from mlx_lm.models import llama
from small_models import IDS, mlx_port, torch_llama

from xbackend_suites import compare


def differing(comparison):
    return [layer.name for layer in comparison.layers if layer.status == "differs"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [(torch.float32, mx.float32), (torch.bfloat16, mx.bfloat16), (torch.float32, mx.bfloat16)],
)
def test_a_right_port_passes(theirs, ours):
    original = torch_llama(theirs)
    comparison = compare(original, mlx_port(original, ours), IDS)
    assert comparison.first is None and differing(comparison) == []
    by_status = {layer.name: layer.status for layer in comparison.layers}
    assert by_status["model.layers.3.self_attn"] == by_status["(model)"] == "rounding"
    assert by_status["lm_head"] == "no partner"
    assert "model.layers.*.mlp.act_fn" in str(comparison) and "model.layers.*.self_attn.rope" in str(
        comparison
    )


def test_far_positions_round_more_and_are_no_slip():
    original = torch_llama(num_hidden_layers=1)
    assert compare(original, mlx_port(original, num_hidden_layers=1), np.tile(IDS[:1], 60)).first is None


def wrong_eps(layer):
    layer.post_attention_layernorm.eps = 1e-3


def transposed(layer):
    layer.self_attn.o_proj.weight = layer.self_attn.o_proj.weight.T


def other_rope(layer):
    layer.self_attn.rope.traditional = True


@pytest.mark.parametrize(
    ("slip", "name"),
    [(wrong_eps, "post_attention_layernorm"), (transposed, "self_attn.o_proj"), (other_rope, "self_attn")],
)
def test_a_slip_is_named_and_no_layer_inherits_it(slip, name):
    original = torch_llama()
    port = mlx_port(original)
    slip(port.layers[2])
    comparison = compare(original, port, IDS)
    assert comparison.first == f"model.layers.2.{name}" and differing(comparison) == [comparison.first]
    last = next(layer for layer in comparison.layers if layer.name == "model.norm")
    assert last.drift > 100 * last.error


def test_the_usual_wrong_eps():
    original = torch_llama()
    assert (
        compare(original, mlx_port(original, rms_norm_eps=1e-6), IDS).first
        == "model.layers.0.input_layernorm"
    )


@pytest.mark.parametrize(("gelu", "first"), [(mlx.nn.gelu, None), (mlx.nn.gelu_approx, "model.layers.0.mlp")])
def test_a_tanh_gelu(monkeypatch, gelu, first):
    monkeypatch.setattr(llama, "swiglu", lambda gate, up: gelu(gate) * up)
    original = torch_llama(hidden_act="gelu")
    assert compare(original, mlx_port(original), IDS).first == first


class ChannelsLast(mlx.nn.Module):
    def __init__(self, original):
        super().__init__()
        self.stages = [mlx.nn.Conv2d(3, 4, 3), mlx.nn.ReLU()]
        self.stages[0].weight = mx.array(original[0].weight.detach().permute(0, 2, 3, 1).numpy())
        self.stages[0].bias = mx.array(original[0].bias.detach().numpy())

    def __call__(self, x):
        return self.stages[1](self.stages[0](x.transpose(0, 2, 3, 1)))


def test_other_names_and_channels_last():
    original = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU())
    port, x = ChannelsLast(original), np.random.default_rng(0).normal(size=(2, 3, 6, 6))
    assert compare(original, port, x, names={"*": "stages.*"}).first is None
    port.stages[0].bias *= 1.001
    assert compare(original, port, x, names={"0": "stages.0"}).first == "0"
    assert compare(original, port, x).first == "(model)"
    with pytest.raises(ValueError, match=r"the port has no submodule 'stage\.0'; the nearest are stages\.0"):
        compare(original, port, x, names={"0": "stage.0"})


@pytest.mark.parametrize("nn", [paddle.nn, mlx.nn])
def test_any_framework_may_be_the_original(nn):
    original = nn.Sequential(nn.LayerNorm(8), nn.GELU())
    port, x = (
        torch.nn.Sequential(torch.nn.LayerNorm(8), torch.nn.GELU("tanh")),
        np.arange(24.0).reshape(3, 8) ** 2,
    )
    names = {"layers.*": "*"} if nn is mlx.nn else None
    assert compare(original, port, x, names=names).first == ("layers.1" if names else "1")


def test_mistakes_are_named():
    x, layer = np.ones((2, 8)), torch.nn.Linear(8, 8)
    with pytest.raises(ValueError, match="evaluation mode"):
        compare(torch.nn.Sequential(layer, torch.nn.Dropout()), layer, x)
    with pytest.raises(TypeError, match="the port must be a module"):
        compare(layer, print, x)
    with pytest.raises(TypeError, match="NumPy"):
        compare(layer, layer, torch.ones(2, 8))
    with pytest.raises(ValueError, match=r"can't be matched.*\(2, 3\) for \(2, 8\)"):
        compare(layer, torch.nn.Linear(8, 3), x)
