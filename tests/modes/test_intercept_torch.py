"""Whole torch models, unchanged, under `set_batch_invariant_mode`."""

import contextlib

import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForCausalLM, AutoTokenizer

import xbackend as xb

PROMPTS = [
    "The capital of France is",
    "A matrix product is a",
    "Once upon a time there",
    "It was a dark night",
]


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_distilgpt2_gives_a_prompt_the_same_logits_in_a_batch(attention):
    name = "distilbert/distilgpt2"
    model = AutoModelForCausalLM.from_pretrained(name, attn_implementation=attention).eval()
    ids = AutoTokenizer.from_pretrained(name)(PROMPTS, return_tensors="pt").input_ids
    with torch.inference_mode():
        native = model(ids).logits
        with xb.set_batch_invariant_mode(True):
            together, alone, prefix = model(ids).logits, model(ids[1:2]).logits, model(ids[1:2, :-1])
            decoded = model(ids[1:2, -1:], past_key_values=prefix.past_key_values).logits
    assert torch.equal(alone, together[1:2])
    assert torch.equal(torch.cat([prefix.logits, decoded], 1), alone)
    torch.testing.assert_close(together, native, rtol=0, atol=1e-3)


CONTEXTS = {
    "recording": contextlib.nullcontext,
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
}


@pytest.mark.parametrize("context", CONTEXTS)
def test_torchs_transformer_layer(context):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(96, 4, 200, activation="gelu", batch_first=True).eval()
    x = torch.randn(7, 3, 96)
    with CONTEXTS[context]():
        native = layer(x)
        with xb.set_batch_invariant_mode(True):
            together, alone = layer(x), layer(x[4:5])
    assert torch.equal(alone, together[4:5])
    torch.testing.assert_close(together, native, rtol=0, atol=0.05 if context == "autocast" else 1e-5)


def test_names_bound_earlier_out_and_compiled_functions():
    bound, b = torch.mm, xb.get_backend("torch-cpu+invariant")
    x, y, out = b.normal((1, 512), seed=0), b.normal((512, 64), seed=1), torch.empty(0)
    compiled = torch.compile(lambda x, y: x @ y, backend="eager")
    compiled(x, y)
    with xb.set_batch_invariant_mode(True):
        assert torch.mm(x, y, out=out) is out
        found = [bound(x, y), out, compiled(x, y)]
    assert all(torch.equal(each, b.matmul(x, y)) for each in found)


def test_torch_keeps_its_errors_and_its_other_kinds_of_tensor():
    x = torch.eye(3)
    with xb.set_batch_invariant_mode(True):
        for mistake in (lambda: x @ x.half(), lambda: torch.bmm(x, x), lambda: x.int().exp_()):
            with pytest.raises(RuntimeError):
                mistake()
        assert (x.to("meta") @ x.to("meta")).is_meta
        assert torch.equal(x.to_sparse() @ x, x)
        x[:, None].sum(1).zero_()
    assert torch.equal(x, torch.eye(3))


def test_an_inner_block_leaves_a_users_torch_mode_in_place():
    x = torch.ones(2, 2, dtype=torch.int32)
    with xb.set_batch_invariant_mode(True), torch.device("meta"), FlopCounterMode(display=False) as counter:
        with xb.set_batch_invariant_mode(False):
            assert (x @ x).sum() == 8 and torch.ones(1).is_meta
        with pytest.raises(ValueError, match="Unsupported dtype"):
            x @ x
    assert counter.get_total_flops() == 16


def test_layers_under_autocast_round_once():
    b = xb.get_backend("torch-cpu+invariant")
    x = b.normal((2, 2, 9, 16), seed=0)
    expected = b.attention(*[x.bfloat16()] * 3)
    with xb.set_batch_invariant_mode(True), torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(torch.nn.functional.scaled_dot_product_attention(x, x, x), expected)
        assert torch.nn.functional.layer_norm(x, (16,)).dtype == torch.float32


def test_a_checkpointed_layer_has_the_same_gradient():
    def layer(x):
        normed = torch.nn.functional.layer_norm(x, (16,))
        return torch.nn.functional.scaled_dot_product_attention(normed, normed, x)

    x = torch.randn(2, 2, 9, 16, requires_grad=True)
    with xb.set_batch_invariant_mode(True):
        checkpoint(layer, x, use_reentrant=False).square().sum().backward()
        assert torch.equal(x.grad, torch.autograd.grad(layer(x).square().sum(), x)[0])


def test_training_with_layers_it_doesnt_reach_follows_the_native_run():
    def losses():
        torch.manual_seed(0)
        nn, x = torch.nn, torch.randn(3, 2, 4, 4)
        model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(12, 4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), torch.arange(3))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            yield loss.item()

    with xb.set_batch_invariant_mode(True):
        ours = list(losses())
    assert ours == pytest.approx(list(losses()), rel=1e-5)


def test_conjugated_views_inside_torchs_functions_keep_their_sign():
    z = xb.get_backend("torch-cpu").normal((5, 4), seed=0, dtype="complex64")
    with torch.inference_mode(), xb.set_batch_invariant_mode(True):
        found = torch.linalg.pinv(z), torch.fft.hfft2(z)
    torch.testing.assert_close(found, (torch.linalg.pinv(z), torch.fft.hfft2(z)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_call_has_the_same_bits_whichever_mode_takes_it(dtype):
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(300, 70, dtype=dtype), torch.randn(2, 5, 300, dtype=dtype)
    z = torch.randn(99, dtype=torch.complex64)

    def results():
        plain = torch.nn.functional.linear(x, layer.weight)
        return layer(x), plain, x.mean(-1, keepdim=True), z * z.flip(0), torch.add(x, x, alpha=0.3)

    with xb.set_batch_invariant_mode(True):
        recorded = results()
        with torch.no_grad():
            direct = results()
            with FlopCounterMode(display=False):  # over which no call is served directly
                by_kernels = results()
        direct[0].add_(layer.bias).sum().backward()  # a view that was made without gradients would refuse
    assert all(map(torch.equal, recorded, by_kernels)) and all(map(torch.equal, direct[1:], by_kernels[1:]))
    assert torch.equal(direct[0], by_kernels[0] + layer.bias)


def test_nothing_is_compiled_in_a_block():
    graphs = []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def layer(x):
        normed = torch.nn.functional.layer_norm(torch.nn.functional.linear(x, x), (8,))
        return torch.nn.functional.silu(normed * 2).mean(-1, keepdim=True)

    with xb.set_batch_invariant_mode(True):
        layer(torch.eye(8))
    assert graphs == []


def test_a_failed_call_leaves_the_block_as_it_was():
    x = torch.ones(2, 2, dtype=torch.int32)
    with xb.set_batch_invariant_mode(True):
        with pytest.raises(RuntimeError):
            x.view(3)
        with pytest.raises(ValueError, match="Unsupported dtype"):
            x @ x
