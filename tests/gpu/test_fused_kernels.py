"""The fused kernels of `+invariant`, at a model's sizes: right, and the same bits in any company."""

import pytest
import torch

import xbackend as xb

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
both_dtypes = pytest.mark.parametrize("dtype", ["bfloat16", "float32"])


@pytest.fixture
def b():
    return xb.get_backend("torch-cuda+invariant")


def drawn(b, dtype, *shapes):
    return [b.normal(shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


def heads(b, dtype, length=300, width=128):
    return drawn(b, dtype, (3, 8, length, width), (3, 2, length, width), (3, 2, length, width))


def with_gradients(b, fn, inputs, cotangent):
    out, gradients = b.vjp(lambda *xs: fn(b, *xs), tuple(inputs), cotangent.to(inputs[0].dtype))
    return [out, *gradients]


def assert_right_and_invariant(b, fn, inputs, batched):
    """`batched` is how many of the first inputs have the batch as their first axis."""
    cotangent = b.normal(tuple(fn(b, *inputs).shape), seed=9, dtype=b.dtype(inputs[0]))
    got = with_gradients(b, fn, inputs, cotangent)
    right = with_gradients(xb.get_backend("torch-cuda"), fn, [x.double() for x in inputs], cotangent)
    for ours, theirs in zip(got, right, strict=True):
        assert (ours - theirs).abs().max() < 16 * torch.finfo(ours.dtype).eps * theirs.abs().max()
    one = [x[1:2] for x in inputs[:batched]] + inputs[batched:]
    alone = with_gradients(b, fn, one, cotangent[1:2])
    assert all(torch.equal(x, y[1:2]) for x, y in zip(alone[: batched + 1], got, strict=False))


@both_dtypes
@pytest.mark.parametrize("masked", [False, True])
def test_attention_and_its_gradients(b, dtype, masked):
    mask = b.uniform((300, 300), seed=5) < 0.7 if masked else None
    assert_right_and_invariant(b, lambda b, *qkv: b.attention(*qkv, mask, True), heads(b, dtype), 3)


@both_dtypes
@pytest.mark.parametrize(
    "options", [{"window": 100}, {"softcap": 2.0}, {"window": 290, "softcap": 2.0}], ids=str
)
def test_attention_with_a_window_or_a_softcap(b, dtype, options):
    assert_right_and_invariant(b, lambda b, *qkv: b.attention(*qkv, **options), heads(b, dtype), 3)


@both_dtypes
@pytest.mark.parametrize("window", [None, 100])
def test_decoding_equals_prefill(b, dtype, window):
    q, k, v = heads(b, dtype)
    mask = window and b.triu(b.ones((300, 300), dtype="bool"), k=1 - window)
    whole = b.attention(q, k, v, mask, causal=True)
    for start, stop in ((0, 1), (63, 64), (64, 65), (130, 133), (100, 257), (299, 300)):
        part = mask if mask is None else mask[start:stop, :stop]
        step = b.attention(q[:, :, start:stop], k[:, :, :stop], v[:, :, :stop], part, causal=True)
        assert torch.equal(step, whole[:, :, start:stop])


@both_dtypes
@pytest.mark.parametrize("width", [64, 80, 256])
def test_a_mask_that_hides_nothing_changes_no_bit_of_many_decoding_steps(b, dtype, width):
    """Another order of the terms shows in about one 16-bit result in 30,000."""
    q, k, v = drawn(b, dtype, (512, 8, 2, width), (512, 2, 150, width), (512, 2, 150, width))
    expected = b.attention(q, k, v)
    for mask in (b.ones(150, dtype="bool"), b.zeros(150, dtype=dtype)):
        assert torch.equal(b.attention(q, k, v, mask), expected)
    assert torch.equal(b.attention(q.repeat(1, 1, 40, 1), k, v)[:, :, :2], expected)


@both_dtypes
@pytest.mark.parametrize("hidden", [None, "least"])
def test_left_padding_changes_no_bit(b, dtype, hidden):
    q, k, v = heads(b, dtype)
    pads = (0, 30, 101)
    mask = (b.arange(300) >= b.asarray(pads)[:, None])[:, None, None]
    mask = torch.where(mask, 0, b.finfo(dtype).min).to(q.dtype) if hidden else mask
    padded = b.attention(q, k, v, mask, causal=True)
    for row, pad in enumerate(pads):
        alone = b.attention(*[x[row : row + 1, :, pad:] for x in (q, k, v)], causal=True)
        assert torch.equal(alone[0], padded[row, :, pad:])


@both_dtypes
def test_an_infinite_value_reaches_only_the_positions_that_see_it(b, dtype):
    q, k, v = heads(b, dtype)
    expected = b.attention(q, k, v, causal=True)
    v[:, :, 200, 0], v[:, :, 200, 1] = torch.inf, torch.nan
    expected[:, :, 200:, 0], expected[:, :, 200:, 1] = torch.inf, torch.nan
    torch.testing.assert_close(b.attention(q, k, v, causal=True), expected, rtol=0, atol=0, equal_nan=True)


def test_attentions_memory_is_linear_in_the_context(b):
    inputs = heads(b, "bfloat16", length=8192)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with_gradients(b, lambda b, *qkv: b.attention(*qkv, causal=True), inputs, inputs[0])
    assert torch.cuda.max_memory_allocated() - before < 2 * sum(x.nbytes for x in inputs)


ROW_OPS = {
    "sum": (lambda b, x: b.sum(x, axis=-1), 0),
    "mean of columns": (lambda b, x: b.mean(x, axis=1), 0),
    "softmax": (lambda b, x: b.softmax(x), 0),
    "log_softmax": (lambda b, x: b.log_softmax(x), 0),
    "rms_norm": (lambda b, x, weight: b.rms_norm(x, weight), 1),
    "layer_norm": (lambda b, x, weight, bias: b.layer_norm(x, weight, bias), 2),
    "cross_entropy": (lambda b, x: b.cross_entropy(x, b.arange(50).expand(len(x), 50), 7, "none"), 0),
}


@both_dtypes
@pytest.mark.parametrize("op", ROW_OPS)
@pytest.mark.parametrize("width", [99, 40_000])
def test_an_op_over_rows_and_its_gradients(b, dtype, op, width):
    fn, vectors = ROW_OPS[op]
    assert_right_and_invariant(b, fn, drawn(b, dtype, (3, 50, width), *[(width,)] * vectors), 1)


@pytest.mark.parametrize("length", [13, 100, 1000, 5000])
def test_a_sum_has_the_same_bits_along_any_axis_and_before_zeros(b, length):
    (x,) = drawn(b, "float32", (40, length))
    expected, longer = b.sum(x, axis=1), torch.nn.functional.pad(x, (0, 70_000))
    assert torch.equal(b.sum(longer, axis=1), expected)
    assert torch.equal(b.sum(x.T.contiguous(), axis=0), expected)


def test_generate_gives_a_left_padded_prompt_the_bits_that_it_has_alone():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2, "vocab_size": 512}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = transformers.LlamaForCausalLM(config).to("cuda", torch.bfloat16).eval()
    ids = torch.randint(3, 512, (2, 230), device="cuda")
    ids[0, :30] = 0

    def logits(ids):
        options = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
        out = model.generate(
            ids, attention_mask=(ids > 0).long(), output_logits=True, return_dict_in_generate=True, **options
        )
        return torch.stack(out.logits, 1)

    with xb.set_batch_invariant_mode(True):
        together = logits(ids)
        assert torch.equal(logits(ids[:1, 30:]), together[:1])
        assert torch.equal(logits(ids[1:]), together[1:])
