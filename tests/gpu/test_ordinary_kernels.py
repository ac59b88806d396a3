"""The Triton kernels that the ordinary adapter uses give what the ops' bodies do, in every context."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import xbackend as xb

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
both_dtypes = pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
OPS = {
    "rope": lambda b, x: b.rope(x, 100.0, 7),
    "rms_norm": lambda b, x: b.rms_norm(x),
    "dropout": lambda b, x: b.dropout(x, 0.3, seed=(1, 2)),
}


@pytest.fixture(params=["torch-cuda", "torch-cuda+invariant"])
def b(request):
    return xb.get_backend(request.param)


def with_gradient(b, fn, x):
    cotangent = b.astype(b.normal(tuple(x.shape), seed=9, dtype="bfloat16"), b.dtype(x))
    out, (gradient,) = b.vjp(lambda x: fn(b, x), (x,), cotangent)
    return out.cpu(), gradient.cpu()


@both_dtypes
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("shape", [(33, 6), (3, 33, 300), (3, 33, 11, 128), (3, 2, 5, 33, 64)], ids=str)
def test_rope_of_views_of_any_rank(b, dtype, interleaved, shape):
    x = b.normal(shape, seed=0, dtype=dtype)
    x = x.transpose(1, 2) if x.ndim == 4 else x

    def turn(b, x):
        return b.rope(x, offset=20, interleaved=interleaved)

    right = with_gradient(xb.get_backend("torch-cpu"), turn, x.cpu().double())
    for ours, theirs in zip(with_gradient(b, turn, x), right, strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=torch.finfo(x.dtype).eps, atol=1e-4)
    assert b.route("rope", dtype) == "custom"


@both_dtypes
def test_an_offset_for_each_row_gives_the_bits_of_that_number(b, dtype):
    x, offsets = b.normal((3, 4, 5, 64), seed=0, dtype=dtype), [0, 17, 100_000]
    together = b.rope(x, offset=b.asarray(offsets))
    for row, offset in enumerate(offsets):
        assert torch.equal(b.rope(x[row], offset=offset), together[row])
        assert torch.equal(b.rope(x[row], offset=b.asarray(offset)), together[row])


@both_dtypes
@pytest.mark.parametrize("p", [0.1, 0.5, 1 - 2.0**-40, 1.0])
def test_dropout_has_the_cpus_bits(b, dtype, p):
    x = b.normal((70, 1001), seed=0, dtype=dtype).T
    for seed in (0, (4, -1)):

        def drop(b, x, seed=seed):
            return b.dropout(x, p, seed=seed)

        right = with_gradient(xb.get_backend("torch-cpu"), drop, x.cpu())
        assert all(map(torch.equal, with_gradient(b, drop, x), right))


@pytest.mark.parametrize("op", OPS)
def test_a_result_may_be_written_into(b, op):
    x = b.normal((4, 64), seed=0)
    doubled = with_gradient(b, lambda b, x: OPS[op](b, x).mul_(2), x)
    assert torch.equal(doubled[1], 2 * with_gradient(b, OPS[op], x)[1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", OPS)
def test_torchs_tracers_and_transforms_see_the_op(op):
    b = xb.get_backend("torch-cuda")
    x, other = b.normal((3, 8), seed=0), b.normal((3, 8), seed=1)

    def fn(x):
        return OPS[op](b, x)

    expected, graph, given = fn(other), torch.cuda.CUDAGraph(), x.clone()
    with torch.cuda.graph(graph):
        replayed = fn(given)
    given.copy_(other)
    graph.replay()
    for found in (replayed, make_fx(fn)(x)(other), torch.compile(fn, backend="aot_eager")(other)):
        torch.testing.assert_close(found, expected)
    jacobian = torch.autograd.functional.jacobian
    for found in (jacobian(fn, x, vectorize=True), torch.func.jacfwd(fn)(x), torch.func.jacrev(fn)(x)):
        torch.testing.assert_close(found, jacobian(fn, x))


@pytest.mark.parametrize("donate", [False, True])
def test_adamw_steps_bfloat16_in_float32(b, donate):
    def after_steps(b):
        params, state = [b.normal(shape, seed=0, dtype="bfloat16") for shape in ((300, 7), (5,))], None
        for step in range(3):
            grads = [b.normal(tuple(x.shape), seed=(1, step), dtype="bfloat16") for x in params]
            params, state = b.optimizer_step(xb.AdamW(0.1), params, grads, state, donate=donate)
        return [x.cpu() for x in (*params, *state["exp_avg_sq"])]

    torch.testing.assert_close(after_steps(b), after_steps(xb.get_backend("torch-cpu+reproducible")))


@pytest.mark.parametrize("keys", [300, 5000])
def test_a_decoding_step_ignores_what_its_mask_hides(b, keys):
    q, k, v = (
        b.normal((2, *shape, 64), seed=shape, dtype="bfloat16") for shape in ((8, 1), (2, keys), (2, keys))
    )
    right = xb.get_backend("torch-cuda").attention(q.double(), k[:, :, 9:].double(), v[:, :, 9:].double())
    k[:, :, :9] = torch.nan
    torch.testing.assert_close(
        b.attention(q, k, v, b.arange(keys) >= 9).double(), right, rtol=0.01, atol=0.005
    )
