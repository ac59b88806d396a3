"""`+invariant` and `set_batch_invariant_mode` reach the Triton kernel on a real GPU."""

import pytest
import train_transformer

import xbackend as xb
from xbackend._intercept.translators import ELEMENTARY_FUNCTIONS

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


@every_dtype
def test_the_functions_that_the_block_leaves_to_the_gpu_have_the_same_bits_anywhere(dtype):
    x = xb.get_backend("torch-cuda").uniform(2**18, -9, 9, seed=0, dtype=dtype)
    functions = [getattr(torch, name) for name in (*ELEMENTARY_FUNCTIONS, "rsqrt", "erf", "exp2")]
    functions += [torch.nn.functional.silu, torch.nn.functional.gelu, lambda x: x**2, lambda x: 1.5**x]
    functions += [
        lambda x, op=op: op(x, x * 0.3) for op in (torch.pow, torch.atan2, torch.hypot, torch.logaddexp)
    ]
    with xb.set_batch_invariant_mode(True):
        for function in functions:
            whole = function(x)
            for part in (slice(1, None), slice(None, None, 3), slice(8, 500)):
                torch.testing.assert_close(function(x[part]), whole[part], rtol=0, atol=0, equal_nan=True)


@every_dtype
def test_a_llama_has_the_same_logits_whether_or_not_gradients_are_recorded(dtype):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2, "vocab_size": 512}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, mlp_bias=True, **sizes)
    model = transformers.LlamaForCausalLM(config).to("cuda", getattr(torch, dtype))
    ids = torch.arange(512, device="cuda").reshape(4, 128)
    with xb.set_batch_invariant_mode(True):
        recorded = model(ids).logits
        with torch.inference_mode():
            assert torch.equal(model(ids[2:3]).logits, recorded[2:3])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_reproducible_run_may_move_to_the_gpu_and_back(dtype, tmp_path):
    def weights_after(*legs):
        checkpoint = tmp_path / f"{len(legs)}.safetensors"
        for name, stop in legs:
            options = f"{name}+reproducible --dtype {dtype} --steps 10 --stop-at {stop}".split()
            train_transformer.main([*options, "--checkpoint", str(checkpoint)])
        return xb.tree_leaves(xb.get_backend("torch-cpu").load(checkpoint)["params"])

    moved = weights_after(("torch-cpu", 1), ("torch-cuda", 5), ("torch-cpu", 6))
    assert all(map(torch.equal, moved, weights_after(("torch-cpu", 6))))
