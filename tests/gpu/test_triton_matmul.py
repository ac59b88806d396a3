"""The Triton matmul on a real GPU: right, and the same bits however an element comes to be computed."""

import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a CUDA device", allow_module_level=True)

from xbackend.adapters._torch.triton import launch as triton_launch  # noqa: E402
from xbackend.adapters._torch.triton import tiles as triton_tiles  # noqa: E402
from xbackend.adapters._torch.triton.matmul import matmul  # noqa: E402

HALVES = (torch.float16, torch.bfloat16)
every_dtype = pytest.mark.parametrize("dtype", [torch.float32, *HALVES], ids=str)
# Other chips use the portable tile alone.
TILES = [
    pytest.param(dtype, tile, id=f"{dtype}-{name}")
    for dtypes, tiles in (((torch.float32,), triton_tiles.SINGLE_TILES), (HALVES, triton_tiles.HALF_TILES))
    for dtype in dtypes
    for name, tile in tiles.items()
    if torch.cuda.get_device_capability()[0] == 9
]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def random(*shape, dtype=torch.float32):
    """Magnitudes some powers of two apart, so that a sum in another order rounds otherwise."""
    return (torch.randn(shape, device="cuda") * torch.randn(shape, device="cuda").exp2()).to(dtype)


def by_columns(x):
    return x.mT.contiguous().mT


def assert_same_bits(x, y):
    assert (x.shape, x.dtype) == (y.shape, y.dtype)
    integers = torch.int32 if x.dtype == torch.float32 else torch.int16
    assert torch.equal(x.view(integers), y.view(integers))


def assert_right(out, a, b):
    """Within one rounding to the dtype, and a float32 sum's error, which TF32 exceeds many times over."""
    exact, scale = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    info = torch.finfo(out.dtype)
    allowed = info.eps * (exact.abs() + info.tiny) + 2**-23 * (4 + a.shape[-1] ** 0.5) * scale
    assert out.shape == exact.shape
    assert ((out - exact).abs() <= allowed).all()


def with_tile(tile, a, b, dtype=None):
    out = torch.full((*a.shape[:-1], b.shape[-1]), torch.nan, device="cuda", dtype=dtype or a.dtype)
    build = triton_launch.bulk if tile.bulk else triton_launch.strided
    build(triton_launch.describe(a, b, a.shape[:-2]), tile, a, b, out)(a, b, out)
    return out


@pytest.mark.parametrize(("dtype", "tile"), TILES)
def test_every_tile_gives_the_portable_tiles_bits(dtype, tile):
    a, b = random(2, 304, 1104, dtype=dtype), random(2, 1104, 528, dtype=dtype)
    # Unrounded sums show a difference that rounding to 16 bits would mostly hide.
    result = dtype if tile.bulk else torch.float32
    expected = with_tile(triton_tiles.PORTABLE, a, b, result)
    assert_right(expected, a, b)
    for left, right in ((a, b), (a, by_columns(b)), (by_columns(a), b)):
        assert_same_bits(with_tile(tile, left, right, result), expected)
    if not tile.bulk:
        a, b = a[:, 1:, 3:], b[:, 3:, 5:]
        assert_same_bits(with_tile(tile, a, b, result), with_tile(triton_tiles.PORTABLE, a, b, result))


@every_dtype
@pytest.mark.parametrize("transposed", [False, True])
def test_rows_and_columns_keep_their_bits_in_any_company(dtype, transposed):
    a, b = random(4096, 1024, dtype=dtype), random(1024, 2048, dtype=dtype)
    whole = matmul(a, b)
    assert_right(whole, a, b)
    b = by_columns(b) if transposed else b
    for start, count in ((0, 1), (77, 1), (5, 3), (9, 16), (100, 64), (1, 256), (0, 4096)):
        assert_same_bits(matmul(a[start : start + count], b), whole[start : start + count])
    for count in (1, 3, 16):
        assert_same_bits(matmul(a, b[:, 16 : 16 + count]), whole[:, 16 : 16 + count])


@every_dtype
@pytest.mark.parametrize("shape", [(32, 64, 128, 64), (16, 33, 97, 51), (64, 512, 128, 512)], ids=str)
def test_a_matrix_keeps_its_bits_outside_its_batch(dtype, shape):
    count, m, k, n = shape
    a, b = random(count, m, k, dtype=dtype), random(count, k, n, dtype=dtype)
    whole = matmul(a, b)
    assert_right(whole, a, b)
    assert_same_bits(matmul(a[3], b[3]), whole[3])
    assert_same_bits(matmul(a[:, 2:3], b), whole[:, 2:3])
    assert_same_bits(matmul(a.flip(0), by_columns(b.flip(0))), whole.flip(0))


@every_dtype
def test_trailing_zeros_in_k_change_nothing(dtype):
    weights, values = random(40, 700, dtype=dtype).tril(), random(700, 64, dtype=dtype)
    whole = matmul(weights, values, wide=True)
    for row in (0, 16, 39):
        alone = matmul(weights[row : row + 1, : row + 1], values[: row + 1], wide=True)
        assert_same_bits(alone, whole[row : row + 1])


def test_a_sum_that_underflows_has_one_sign():
    a, b = torch.full((1, 128), -1e-30, device="cuda"), torch.full((128, 32), 1e-30, device="cuda")
    padded = matmul(torch.cat([a, torch.zeros_like(a)], 1), torch.cat([b, b]))
    assert_same_bits(matmul(a, b), padded)


@every_dtype
def test_views_give_the_bits_of_their_copies(dtype):
    a, b = random(3, 4, 5, 18, 40, dtype=dtype), random(3, 4, 5, 40, 22, dtype=dtype)
    for left, right in (
        (a[0, 0, :, ::2, 1::3], b[0, 0, :, 1::3, ::2]),
        (a[0, 0, 0, :1].expand(18, 40), b[0, 0, 0, :, :1].expand(40, 22)),
        (a.transpose(0, 2), b.transpose(0, 2)),
        (a[:, :1], b[:1, :, :1]),
        (a[0, 0, 0]._neg_view(), b[0, 0, 0]),
    ):
        out = matmul(left, right)
        assert_right(out, left, right)
        assert_same_bits(out, matmul(left.resolve_neg().contiguous(), right.contiguous()))


@pytest.mark.parametrize(("m", "n"), [(48, 320), (320, 48)])
@pytest.mark.parametrize("batches", [((4, 3), (4, 3)), ((4, 1), (1, 3)), ((12,), ()), ((), (12,))], ids=str)
def test_repacking_a_transposed_operand_keeps_the_bits(m, n, batches):
    a, b = random(*batches[0], m, 256), random(*batches[1], 256, n)
    assert_same_bits(matmul(a, by_columns(b)), matmul(a, b))


@pytest.mark.parametrize(
    "shapes",
    [
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
        ((0, 4, 5), (5, 3)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((5,), (5,)),
    ],
    ids=str,
)
def test_empty_operands_and_vectors(shapes):
    a, b = (random(*shape).requires_grad_() for shape in shapes)
    ours, native = matmul(a, b), a @ b
    assert_right(ours, a, b)
    gradients = [torch.autograd.grad(out, (a, b), torch.ones_like(out)) for out in (ours, native)]
    torch.testing.assert_close(*gradients)


@every_dtype
def test_identity_zero_and_special_values(dtype):
    a, identity = random(33, 97, dtype=dtype), torch.eye(97, device="cuda", dtype=dtype)
    assert torch.equal(matmul(a, identity), a)
    assert not matmul(a, 0 * identity).any()
    b = random(97, 51, dtype=dtype).abs() + 1
    clean = matmul(a, b)
    a[0, 96], a[1, 0] = torch.inf, torch.nan
    out = matmul(a, b)
    assert out[0].isposinf().all() and out[1].isnan().all()
    assert_same_bits(out[2:], clean[2:])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_offsets_past_two_to_the_31(dtype):
    tall = torch.empty(2**23 + 64, 256, device="cuda", dtype=dtype).normal_()
    b = random(256, 256, dtype=dtype)
    tail = matmul(tall[-64:].clone(), b)
    assert_right(tail, tall[-64:], b)
    assert_same_bits(matmul(tall, b)[-64:], tail)
    stacked = tall.view(-1, 64, 256)
    assert_same_bits(matmul(stacked[:, :32], b)[-1], tail[:32])
    spread = tall[:: 2**15]  # the walk along K crosses 2^31
    assert_same_bits(matmul(spread.T, spread), matmul(spread.T.contiguous(), spread.contiguous()))


@every_dtype
def test_gradients_are_right_and_invariant(dtype):
    a, b = random(6, 33, 96, dtype=dtype).requires_grad_(), random(96, 48, dtype=dtype).requires_grad_()
    cotangent = random(6, 33, 48, dtype=dtype)
    for_a, for_b = torch.autograd.grad(matmul(a, b), (a, b), cotangent)
    assert_right(for_a, cotangent, b.T)
    assert_right(for_b, a.flatten(0, 1).T, cotangent.flatten(0, 1))
    (alone,) = torch.autograd.grad(matmul(a[2, 5:6], b), a, cotangent[2, 5:6])
    assert_same_bits(alone[2, 5], for_a[2, 5])


def test_higher_derivatives_with_broadcasting():
    def derivatives(product, *operands):
        operands, found = [x.requires_grad_() for x in operands], []
        value = product(*operands).sin().sum()
        for _ in range(3):
            gradients = torch.autograd.grad(value, operands, create_graph=True)
            value = sum(gradient.sin().sum() for gradient in gradients)
            found += [gradient.double() for gradient in gradients]
        return found

    a, b = random(2, 1, 5, 7) / 8, random(3, 7, 4) / 8
    expected = derivatives(torch.matmul, a.double(), b.double())
    for ours, exact in zip(derivatives(matmul, a, b), expected, strict=True):
        assert (ours - exact).norm() < 1e-4 * exact.norm()


def test_torch_func_and_compile_give_the_same_bits():
    a, b, cotangent = random(3, 32, 48), random(48, 16), random(3, 32, 16)
    out, pull_back = torch.func.vjp(matmul, a, b)
    compiled = torch.compile(matmul, fullgraph=True, backend="aot_eager")
    for product in (matmul, compiled):
        again = product(a.requires_grad_(), b.requires_grad_())
        found = (again, *torch.autograd.grad(again, (a, b), cotangent))
        for x, y in zip(found, (out, *pull_back(cotangent)), strict=True):
            assert_same_bits(x.detach(), y.detach())


def test_a_cuda_graph_replays_it():
    a, b = random(32, 48), random(48, 16)
    matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = matmul(a, b)
    a.copy_(random(32, 48))
    graph.replay()
    assert_same_bits(out, matmul(a, b))


def test_bad_operands_are_named():
    a = random(4, 4)
    for left, right, message in (
        (a.int(), a.int(), "Unsupported dtype torch.int32"),
        (a, a.half(), "Unsupported dtype"),
        (a, a.cpu(), "one CUDA device"),
        (a, a[:3], r"shapes \(4, 4\) and \(3, 4\)"),
        (a.expand(2, 4, 4), a.expand(3, 4, 4), "shapes"),
        (a[0, 0], a, "at least one axis"),
    ):
        with pytest.raises(ValueError, match=message):
            matmul(left, right)
