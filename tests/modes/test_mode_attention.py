"""Attention in the modes: left padding, windows, and many blocks of queries."""

import numpy as np
import pytest
from mode_helpers import FRAMEWORKS, bits, normal

import xbackend as xb

MASKS = {
    "boolean": lambda shown: shown,
    "-inf": lambda shown: np.where(shown, 0, -np.inf).astype(np.float32),
    "lowest": lambda shown: np.where(shown, 0, np.finfo(np.float32).min).astype(np.float32),
}


def heads(batch, length):
    return [normal(batch, count, length, 8, seed=seed) for seed, count in enumerate((4, 2, 2))]


@pytest.mark.parametrize("kind", MASKS)
def test_left_padding_changes_no_bit(m, kind):
    q, k, v = heads(2, 300)
    mask = m.asarray(MASKS[kind](np.arange(300) >= np.reshape([0, 31], (2, 1, 1, 1))))
    padded = m.to_numpy(m.attention(*map(m.asarray, (q, k, v)), mask, causal=True))
    alone = m.to_numpy(m.attention(*[m.asarray(x[1:, :, 31:]) for x in (q, k, v)], causal=True))
    assert bits(m, padded[1:, :, 31:]) == bits(m, alone)
    decoded = m.attention(*map(m.asarray, (q[:, :, -1:], k, v)), mask)
    assert bits(m, decoded) == bits(m, padded[:, :, -1:])


def test_a_sliding_window_equals_a_cache_that_forgets(m):
    q, k, v = heads(1, 76)
    window = np.arange(76) > np.arange(76)[:, None] - 70
    prefill = m.to_numpy(m.attention(*map(m.asarray, (q, k, v, window)), causal=True))
    decoded = m.attention(*map(m.asarray, (q[:, :, -1:], k[:, :, -70:], v[:, :, -70:])))
    assert bits(m, decoded) == bits(m, prefill[:, :, -1:])


def with_gradients(b, arrays, causal, dtype="float32", **options):
    *primals, cotangent = (b.asarray(x, dtype) for x in arrays)
    out, grads = b.vjp(lambda *given: b.attention(*given, causal=causal, **options), primals, cotangent)
    return [b.to_numpy(x) for x in (out, *grads)]


def biased(queries, keys, mask_shape):
    bias = normal(*mask_shape, keys, seed=5)
    bias[-1, -1, :, :3] = -np.inf
    return heads(2, queries)[0], *heads(2, keys)[1:], bias, normal(2, 4, queries, 8, seed=4)


@pytest.mark.parametrize(
    ("queries", "keys", "mask_shape", "causal", "options"),
    [
        (130, 140, (2, 1, 130), True, {}),
        (270, 20, (1, 4, 1), True, {}),
        (129, 9, (2, 4, 1), False, {}),
        (129, 9, (2, 1, 129), False, {"softcap": 2.0}),
        (140, 20, (1, 4, 1), False, {"window": 3}),
        (140, 20, (2, 1, 140), True, {"window": 3, "softcap": 0.5}),
    ],
    ids=str,
)
def test_many_blocks_match_float64(m, queries, keys, mask_shape, causal, options):
    arrays = biased(queries, keys, mask_shape)
    expected = with_gradients(xb.get_backend("torch-cpu"), arrays, causal, "float64", **options)
    for found, right in zip(with_gradients(m, arrays, causal, **options), expected, strict=True):
        np.testing.assert_allclose(found, right, atol=2e-6 * abs(right).max())


def test_a_hidden_key_that_overflows_leaves_a_softcaps_gradients_as_they_are(m):
    q, k, v = heads(1, 6)
    huge, shown = k.copy(), m.asarray(np.arange(6) < 5)
    huge[:, :, 5] = np.resize([3e38, -3e38], 8)
    plain, with_huge = (
        with_gradients(m, (9 * q, keys, v, q), False, mask=shown, softcap=50.0) for keys in (k, huge)
    )
    for found, right in zip(with_huge[2:], plain[2:], strict=True):
        np.testing.assert_array_equal(found, right)


def test_a_samples_gradients_do_not_depend_on_anothers_padding(m):
    arrays = biased(140, 140, (2, 1, 1))
    alone = with_gradients(m, [x[:1] for x in arrays], True)
    assert [bits(m, x) for x in alone] == [bits(m, x[:1]) for x in with_gradients(m, arrays, True)]


def test_reproducible_gradients_of_many_blocks_have_the_same_bits_on_every_framework():
    backends = [xb.get_backend(f"{name}+reproducible") for name in FRAMEWORKS]
    arrays = biased(270, 270, (2, 1, 1))
    assert len({tuple(bits(b, x) for x in with_gradients(b, arrays, True)) for b in backends}) == 1


def test_generate_gives_a_padded_prompt_the_same_bits_in_the_block():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 64}
    config = transformers.LlamaConfig(
        num_attention_heads=4, num_key_value_heads=2, eos_token_id=None, **sizes
    )
    model, ids = transformers.LlamaForCausalLM(config).eval(), torch.randint(64, (2, 230))
    mask = (torch.arange(230) >= torch.tensor([[30], [0]])).long()

    def logits(ids, mask):
        options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
        return torch.stack(model.generate(ids, attention_mask=mask, pad_token_id=0, **options).logits)[:, 0]

    with xb.set_batch_invariant_mode(True):
        assert torch.equal(logits(ids, mask), logits(ids[:1, 30:], mask[:1, 30:]))
