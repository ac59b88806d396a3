"""`+invariant` and `set_batch_invariant_mode` reach the Triton kernel on a real GPU."""

import pytest

import xbackend as xb

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a CUDA device", allow_module_level=True)

from xbackend.adapters._torch.triton.matmul import matmul  # noqa: E402

every_dtype = pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])


@every_dtype
@pytest.mark.parametrize("shape", [(32, 64, 128, 64), (16, 33, 97, 51), (2, 128, 256, 128)], ids=str)
def test_bmm_is_the_kernels(dtype, shape):
    b, (count, m, k, n) = xb.get_backend("torch-cuda+invariant"), shape
    x, y = b.normal((count, m, k), seed=0, dtype=dtype), b.normal((count, k, n), seed=1, dtype=dtype)
    expected = matmul(x, y)
    assert torch.equal(b.bmm(x, y), expected)
    with xb.set_batch_invariant_mode(True):
        assert torch.equal(torch.bmm(x, y), expected)
        assert torch.equal(x[1, 5:6] @ y[1], expected[1, 5:6])
        with pytest.raises(ValueError, match="Unsupported dtype"):
            torch.bmm(x.int(), y.int())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_gpt2_alone_in_a_batch_and_decoding(dtype):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=512)
    model = transformers.GPT2LMHeadModel(config).to("cuda", dtype).eval()
    ids = torch.randint(512, (24, 9), device="cuda")
    with torch.inference_mode():
        native = model(ids).logits
        with xb.set_batch_invariant_mode(True):
            together, prefix = model(ids).logits, model(ids[7:8, :-1])
            decoded = model(ids[7:8, -1:], past_key_values=prefix.past_key_values).logits
    assert torch.equal(torch.cat([prefix.logits, decoded], 1), together[7:8])
    torch.testing.assert_close(together, native, rtol=0, atol=1e-4 if dtype == torch.float32 else 0.05)


def test_the_backward_pass_on_autograds_thread_is_invariant():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True).cuda()
    x, cotangent = torch.randn(2, 40, 16, 256, device="cuda")

    def gradient(samples):
        inputs = x[samples].clone().requires_grad_()
        return torch.autograd.grad(layer(inputs), inputs, cotangent[samples])[0]

    with xb.set_batch_invariant_mode(True):
        together, alone = gradient(slice(None)), gradient(slice(3, 4))
    assert torch.equal(alone, together[3:4])
    torch.testing.assert_close(together, gradient(slice(None)), rtol=0, atol=1e-4)


def test_the_backends_products_keep_their_contract():
    b = xb.get_backend("torch-cuda+invariant")
    x = b.normal((2, 16, 16), seed=0)
    assert torch.equal(b.matmul(x.bfloat16(), x), matmul(x.bfloat16().float(), x))
    assert b.matmul(x.double(), x.double()).dtype == torch.float64
    for mistake in (lambda: b.bmm(x, x[:1]), lambda: b.bmm(x[0], x[0]), lambda: b.matmul(x, x[:, :3])):
        with pytest.raises(ValueError, match=r"float32 \("):
            mistake()
