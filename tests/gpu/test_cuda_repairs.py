"""The repairs for NVIDIA GPUs, at sizes and in settings that the suite's cases don't reach."""

import numpy as np
import pytest
import torch

import xbackend as xb

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture
def cuda():
    return xb.get_backend("torch-cuda")


def worst_error(b, fn, shapes, dtype="float32", wrap=lambda fn: fn):
    """Of the value and of each gradient, relative to its largest element, against the CPU's float64."""

    def results(b, fn, working):
        inputs = [b.normal(shape, seed=at, dtype=dtype) for at, shape in enumerate(shapes)]
        inputs = [b.astype(x, working).requires_grad_() for x in inputs]
        out = fn(b, *inputs)
        seed = b.astype(b.normal(tuple(out.shape), seed=9, dtype=dtype), working)
        return [b.to_numpy(x).astype(float) for x in (out, *torch.autograd.grad(out, inputs, seed))]

    pairs = zip(results(b, wrap(fn), dtype), results(xb.get_backend("torch-cpu"), fn, "float64"), strict=True)
    return np.max([np.abs(got - right).max() / (np.abs(right).max() or 1) for got, right in pairs])


def convolve(b, x, weight, bias):
    return b.conv2d(x, weight, bias, stride=2, padding=1, groups=2)


CONVOLUTION = [(8, 128, 28, 28), (128, 64, 3, 3), (128,)]


@pytest.mark.parametrize("compiled", [False, True])
def test_conv2d_keeps_float32_and_leaves_the_switch_as_it_was(cuda, compiled):
    def wrap(fn):
        return torch.compile(fn, fullgraph=True, backend="aot_eager") if compiled else fn

    assert worst_error(cuda, convolve, CONVOLUTION, wrap=wrap) < 2e-5
    assert torch.backends.cudnn.allow_tf32 and torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_conv2d_follows_autocast_and_a_wish_for_tf32(cuda, monkeypatch):
    x, weight, bias = (cuda.normal(shape, seed=0) for shape in CONVOLUTION)
    with torch.autocast("cuda"):
        assert convolve(cuda, x, weight, bias).dtype == torch.float16
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    assert torch.equal(convolve(cuda, x, weight, bias), convolve(cuda.raw, x, weight, bias))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("groups", "inputs", "outputs"), [(3, 6, 2), (32, 4, 4), (8, 1, 2)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_an_inf_stays_in_its_group_of_a_convolution(cuda, dtype, groups, inputs, outputs, layout):
    x = cuda.normal((8, groups * inputs, 20, 20), seed=0, dtype=dtype).contiguous(memory_format=layout)
    weight = cuda.normal((groups * outputs, inputs, 3, 3), seed=1, dtype=dtype)
    cotangent = cuda.ones((8, groups * outputs, 18, 18), dtype=dtype)
    x[0, 0, 1, 1] = cotangent[0, 0, 0, 0] = torch.inf
    out = cuda.conv2d(x.requires_grad_(), weight, groups=groups)
    (gradient,) = torch.autograd.grad(out, x, cotangent)
    assert out[:, outputs:].isfinite().all() and out[0, :outputs, 0, 0].isinf().all()
    assert gradient[:, inputs:].isfinite().all() and gradient[0, :inputs, 0, 0].isinf().all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("scale", [None, 0.0, -0.125])
@pytest.mark.parametrize("start", [0, 1])
def test_attention_on_any_view_and_at_any_scale(cuda, dtype, scale, start):
    def attend(b, *operands):
        return b.attention(*[x[..., start : start + 64] for x in operands], causal=True, scale=scale)

    assert worst_error(cuda, attend, [(2, 4, 200, 66)] * 3, dtype) < (1e-5 if dtype == "float32" else 0.03)


def test_the_gradient_of_a_repeat_by_counts_is_summed_in_float32(cuda):
    counts = cuda.asarray([1000])
    _, gradient = cuda.backward(lambda x: cuda.sum(cuda.repeat(x, counts)), cuda.ones(1, dtype="bfloat16"))
    assert cuda.to_numpy(gradient).tolist() == [1000]


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("step", [1, 2])
def test_the_gradient_of_a_padded_average_pool_with_the_channels_last(cuda, channels, step):
    def pool(b, x):
        return b.avg_pool2d(x[..., ::step].permute(0, 3, 1, 2), 3, stride=2, padding=1)

    assert worst_error(cuda, pool, [(4, 14, 14, channels * step)]) < 1e-6


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_the_gradient_of_a_nearest_pixel_goes_to_that_pixel(cuda, mode):
    for ratio in range(2, 50):
        x = cuda.arange(3 * ratio, dtype="float32")[None, None].requires_grad_()
        picked = cuda.interpolate(x, size=3, mode=mode)
        (gradient,) = torch.autograd.grad(picked.sum(), x)
        assert gradient.flatten().nonzero().flatten().tolist() == picked.flatten().tolist()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("op", ["conv1d", "conv2d", "conv3d", "conv_transpose2d"])
@pytest.mark.parametrize(("channels", "side"), [(4, 16), (32, 6)])
def test_a_convolution_keeps_what_is_not_finite(cuda, dtype, op, channels, side):
    axes, largest = int(op[-2]), cuda.finfo(dtype).max
    filters = (channels, 32) if "transpose" in op else (32, channels)
    weight = cuda.ones((*filters, *[3] * axes), dtype=dtype)
    for value, is_kept in [
        (-torch.inf, torch.isneginf),
        (torch.nan, torch.isnan),
        (-largest, torch.isneginf),
    ]:
        x = cuda.full((2, channels, *[side] * axes), value, dtype=dtype).requires_grad_()
        out = getattr(cuda, op)(x, weight, padding=1)
        learnt = weight.clone().requires_grad_()
        of_ones = getattr(cuda, op)(torch.ones_like(x), learnt)
        assert is_kept(torch.autograd.grad(of_ones, learnt, torch.full_like(of_ones, value))[0]).all()
        assert is_kept(out).all()
        assert is_kept(torch.autograd.grad(out, x, torch.full_like(out, value))[0]).all()


@pytest.mark.parametrize("masked", [False, True])
def test_attentions_gradient_for_cotangents_in_either_layout(cuda, masked):
    mask = cuda.tril(cuda.ones((96, 96), dtype="bool")) if masked else None
    for turned in (False, True):

        def attend(b, *operands, turned=turned):
            out = b.attention(*operands, mask=mask if mask is None else mask.to(operands[0].device))
            return out.transpose(1, 2) if turned else out

        assert worst_error(cuda, attend, [(2, 6, 96, 64), *[(2, 2, 96, 64)] * 2], "bfloat16") < 0.03
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("name", ["torch-cuda", "torch-cuda+invariant"])
@pytest.mark.parametrize(("width", "value_width"), [(144, 1), (144, 144), (8, 200), (64, 16)])
def test_attention_reads_every_key_whatever_the_two_widths(name, width, value_width):
    b = xb.get_backend(name)
    q, k = b.ones((1, 1, 1, width), dtype="bfloat16"), b.zeros((1, 1, 50, width), dtype="bfloat16")
    v = b.broadcast_to(b.arange(50, dtype="bfloat16")[:, None], (1, 1, 50, value_width))
    assert (b.attention(q, k, v) == 24.5).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_last_of_many_racing_writes_wins(cuda, dtype, axis):
    ids = np.random.default_rng(0).integers(-8, 8, (700, 700))

    def put(b, x, values):
        return b.put_along_axis(x, b.asarray(ids), values, axis)

    assert worst_error(cuda, put, [(700, 700)] * 2, dtype) == 0


@pytest.mark.parametrize("scale", [1, 16, 1024])
def test_the_gradient_of_logcumsumexp_on_either_side_of_its_plain_range(cuda, scale):
    assert worst_error(cuda, lambda b, x: b.logcumsumexp(x * scale), [(64, 1000)]) < 1e-6 * (8 + scale)


@pytest.mark.parametrize("op", ["vector_norm", "matrix_norm"])
@pytest.mark.parametrize("scale", [0, 1e-30, 1, 7e37])
def test_the_gradient_of_a_length_at_any_scale(cuda, op, scale):
    x = torch.tensor([[3.0, 0.0], [0.0, -4.0]], device="cuda")
    _, gradient = cuda.backward(getattr(cuda, op), x * scale)
    torch.testing.assert_close(gradient, x / 5 * bool(scale))


def test_a_length_of_zero_under_torchs_own_create_graph(cuda):
    x = torch.zeros(3, device="cuda", requires_grad=True)
    (slope,) = torch.autograd.grad(cuda.vector_norm(x), x, create_graph=True)
    assert torch.autograd.grad(slope.sum(), x)[0].tolist() == [0, 0, 0]


@pytest.mark.parametrize("pixels", [(9,), (9, 6), (9, 6, 4)])
@pytest.mark.parametrize("batched", [False, True])
def test_averaging_channels_that_were_turned_into_a_batch(cuda, pixels, batched):
    def average(b, x):
        if len(pixels) == 2:
            return b.adaptive_avg_pool2d(x.transpose(0, 1), 2)
        return b.interpolate(x.transpose(0, 1), 2, mode="area")

    def each(b, xs):
        return b.vmap(lambda x: average(b, x))(xs)

    fn, shapes = (each, [(3, 1, 1, *pixels)]) if batched else (average, [(1, 5, *pixels)])
    assert worst_error(cuda, fn, shapes) < 1e-6
