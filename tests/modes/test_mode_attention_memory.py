"""Attention's memory in the modes is linear in the context."""

import numpy as np
import pytest

import xbackend as xb
from xbackend._modes import attention
from xbackend_suites._bench.memory import peak_bytes

OPTIONS = {
    "plain": lambda b, length: {},
    "causal": lambda b, length: {"causal": True},
    "padded": lambda b, length: {"causal": True, "mask": b.asarray(np.arange(length) >= 3)},
    "softcap": lambda b, length: {"softcap": 2.0},
}


def growth(b, call_on, length):
    """How many times the peak grows with 4 times the context: 4 is linear, and 16 quadratic."""

    def peak(length, runs):
        call = call_on([b.normal((1, 1, length, 4), seed=seed) for seed in range(3)])
        b.synchronize(call())  # the first call at a length holds the probe's memory too
        return max(peak_bytes(b, call) for _ in range(runs))

    # MLX allocates ahead of its worker thread. On a busy machine a short call may not get as far, and then
    # takes half its usual memory.
    return peak(4 * length, runs=1) / peak(length, runs=6)


@pytest.fixture
def many_blocks(monkeypatch):
    """What each block leaves behind shows only where there are many."""
    monkeypatch.setattr(attention, "_QUERIES", 16)


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize(("mode", "length"), [("invariant", 1024), ("reproducible", 512)])
def test_memory_is_linear_in_the_context(mode, length, gradient):
    b = xb.get_backend(f"mlx-cpu+{mode}")  # its allocator counts

    def attend(*heads):
        return b.attention(*heads, causal=True)

    assert growth(b, lambda x: lambda: b.vjp(attend, x, x[0]) if gradient else attend(*x), length) < 7


@pytest.mark.parametrize("kind", OPTIONS)
def test_mlx_ends_a_block_before_it_begins_the_next(kind, many_blocks):
    b = xb.get_backend("mlx-cpu+invariant")

    def call_on(x):
        options = OPTIONS[kind](b, x[0].shape[2])
        return lambda: b.vjp(lambda *heads: b.attention(*heads, **options), x, x[0])

    assert growth(b, call_on, 384) < 7


def test_a_later_layer_keeps_no_scores_of_an_earlier_one_under_a_gradient(mode):
    b = xb.get_backend(f"mlx-cpu+{mode}")  # it keeps the graph of every value that is read there

    def layers(x):
        for _ in range(2):
            x = b.linear(b.attention(x, x, x, causal=True), b.full((4, 4), 0.3))
        return x

    assert growth(b, lambda x: lambda: b.vjp(layers, x[:1], x[0]), 512) < 7


@pytest.mark.parametrize(
    "options", [{"causal": True}, {"softcap": 2.0}, {"window": 598, "softcap": 2.0}], ids=str
)
def test_torch_keeps_only_the_operands_for_the_gradient(mode, options):
    torch = pytest.importorskip("torch")
    b, kept = xb.get_backend(f"torch-cpu+{mode}"), []
    heads = [b.normal((1, 1, 600, 4), seed=seed).requires_grad_() for seed in range(3)]
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        out = b.attention(*heads, **options)
    assert 0 < sum(kept) <= 4 * out.numel()
