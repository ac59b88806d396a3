"""Matrix products in the modes: their probes and fallbacks, their edge values and their memory."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import torch
from mode_helpers import FRAMEWORKS, bits, normal
from torch.utils._python_dispatch import TorchDispatchMode

import xbackend as xb
from xbackend._algorithms import exact_slices, few_rows
from xbackend.adapters._torch.backend import TorchBackend

INF, NAN = np.inf, np.nan


def product(b, left, right):
    return b.to_numpy(b.matmul(b.asarray(left), b.asarray(right)))


def assert_invariant(b, depth):
    left, right = normal(70, depth), normal(depth, 67, seed=1)
    whole = product(b, left, right)
    np.testing.assert_allclose(whole, left.astype(float) @ right, atol=2e-4)
    for rows, columns in itertools.product((slice(69, 70), slice(3, 20)), (slice(66, 67), slice(None))):
        assert bits(b, product(b, left[rows], right[:, columns])) == bits(b, whole[rows, columns])
    assert bits(b, product(b, np.stack([left[:2]] * 3), np.stack([right] * 3))[2]) == bits(b, whole[:2])
    assert bits(b, b.linear(b.asarray(left[5]), b.asarray(right.T))) == bits(b, whole[5])


@pytest.mark.parametrize("depth", [3, 500, 1100])
def test_an_element_depends_on_its_row_and_column_alone(m, depth):
    assert_invariant(m, depth)


def test_zeros_after_the_last_term_change_nothing(b):
    b = xb.get_backend(f"{b.name}+invariant")
    left, right = normal(5, 900), normal(900, 7, seed=1)
    for depth in (1, 130, 500, 800):
        cut = np.where(np.arange(900) < depth, left, 0)
        assert bits(b, product(b, cut, right)) == bits(b, product(b, left[:, :depth], right[:depth]))


def test_the_number_of_threads_changes_nothing(mode):
    b, before = xb.get_backend(f"torch-cpu+{mode}"), torch.get_num_threads()
    x, long = b.asarray(normal(301, 333)), b.asarray(normal(3, 9000))
    results = set()
    try:
        for threads in (1, 2, 3):
            torch.set_num_threads(threads)
            outs = b.linear(x, x), b.linear(long, long), b.sum(x), b.sigmoid(x), b.pow(b.abs(x), x), b.cosh(x)
            results.add(tuple(bits(b, out) for out in outs))
    finally:
        torch.set_num_threads(before)
    assert len(results) == 1


def with_blas(kernel):
    """+invariant over a torch whose matrix product is `kernel`."""

    class OtherBlas(TorchBackend):
        def _natives(self):
            return {**super()._natives(), "matmul": kernel}

    return OtherBlas("cpu", "invariant")


def backwards(x, y):
    return torch.matmul(x.flip(-1), y.flip(-2))


def test_a_blas_that_varies_with_the_shape_is_called_in_tiles():
    b = with_blas(lambda x, y: x @ y if x.shape[:-1] == y.shape[1:] == (64,) else backwards(x, y))
    assert_invariant(b, 100)
    left, right = normal(130, 100), normal(100, 70)
    assert bits(b, product(b, left, right)) == bits(
        b, product(xb.get_backend("torch-cpu+invariant"), left, right)
    )


def test_a_blas_that_varies_within_a_tile_gives_way_to_slices():
    def last_row_apart(x, y):
        return torch.cat([x[..., :-1, :] @ y, backwards(x[..., -1:, :], y)], -2)

    b, left, right = with_blas(last_row_apart), normal(9, 100), normal(100, 7)
    assert_invariant(b, 100)
    assert bits(b, product(b, left, right)) == bits(
        b, product(xb.get_backend("torch-cpu+reproducible"), left, right)
    )


def hard_operands():
    scales = np.float32(2) ** np.array([0, -140, -100, 100, 120, 0, 0, 0], np.float32)
    left, right = normal(8, 1100) * scales[:, None], normal(1100, 8, seed=1) * scales
    left[5], left[6, 7], right[9, 6], right[3, 7] = 0, INF, NAN, -INF
    # The largest sums that slices can have.
    left[7], right[:, 5] = np.nextafter(np.float32(2), 0), np.nextafter(np.float32(2), 0)
    return left, right


def test_reproducible_products_have_the_same_bits_with_and_without_float64(monkeypatch):
    backends = [xb.get_backend(f"{name}+reproducible") for name in FRAMEWORKS]
    pairs = hard_operands(), (normal(2, 9, 1100), normal(2, 1100, 5, seed=1))

    def results():
        return {tuple(bits(b, product(b, *pair)) for pair in pairs) for b in backends}

    expected = results()
    monkeypatch.setattr(exact_slices, "has_float64", lambda b: False)
    assert len(expected) == 1
    assert results() == expected


@pytest.mark.parametrize("name", FRAMEWORKS)
@pytest.mark.parametrize("oddity", [None, "zeros", "lone", "tiny", "subnormal", "nan"])
def test_few_rows_keep_their_bits_beside_a_large_weight(name, oddity, monkeypatch):
    b, served, in_blocks = xb.get_backend(f"{name}+reproducible"), [], few_rows._in_blocks
    monkeypatch.setattr(few_rows, "_in_blocks", lambda *pair: served.append(in_blocks(*pair)) or served[-1])
    left = normal(33, 2049) * np.exp2(normal(33, 1, seed=2) * 8)
    weight = normal(70, 2049, seed=1) * np.exp2(normal(70, 2049, seed=3) * 6)
    weight[0], weight[1] = abs(weight[0]), -abs(weight[1])
    if oddity:
        weight[5] *= {"tiny": 2.0**-90, "subnormal": 2.0**-149, "nan": NAN}.get(oddity, 0)
        weight[5, 7] += oddity == "lone"
    whole = product(b, left, weight.T)
    for count in (1, 5):
        assert bits(b, product(b, left[:count], weight.T.copy())) == bits(b, whole[:count])
        assert bits(b, b.linear(b.asarray(left[:count]), b.asarray(weight))) == bits(b, whole[:count])
    if b._host_view(b.asarray(left)) is not None:
        assert [out is not None for out in served] == [oddity in (None, "zeros")] * 4


def test_slices_handle_extreme_scales_zero_rows_nan_and_inf(b):
    left, right = hard_operands()
    with np.errstate(all="ignore"):
        expected = (left.astype(float) @ right.astype(float)).astype(np.float32)
    got = product(xb.get_backend(f"{b.name}+reproducible"), left, right)
    np.testing.assert_allclose(got, expected, rtol=2e-6, atol=2.0**-149)


def test_slices_are_exact_where_the_operands_fit(b):
    left, right = (np.round(normal(*shape) * 2**20) for shape in ((3, 1024), (1024, 2)))
    got = product(xb.get_backend(f"{b.name}+reproducible"), left, right)
    for (row, column), value in np.ndenumerate(got):
        exact = sum(
            Fraction(float(x)) * Fraction(float(y)) for x, y in zip(left[row], right[:, column], strict=True)
        )
        assert abs(Fraction(float(value)) - exact) <= abs(exact) / 2**23


def test_selecting_is_exact(m):
    x = normal(9, 9) * np.float32(10) ** np.arange(-16, 20, 4, dtype=np.float32)
    order = np.random.RandomState(0).permutation(9)
    chooser = np.eye(9, dtype=np.float32)[order]
    np.testing.assert_array_equal(product(m, x, chooser.T), x[:, order])
    np.testing.assert_array_equal(product(m, chooser, x.T), x.T[order])


class Largest(TorchDispatchMode):
    """Notes the most bytes that any result has."""

    size = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        if isinstance(out, torch.Tensor):
            self.size = max(self.size, out.untyped_storage().nbytes())
        return out


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shapes", [((256, 256), (256, 256)), ((256, 256), (256, 256, 1))])
def test_no_temporary_has_all_the_terms(mode, dtype, shapes):
    b = xb.get_backend(f"torch-cpu+{mode}")
    operands = tuple(b.asarray(normal(*shape), dtype) for shape in shapes)
    with Largest() as largest:
        b.backward(lambda pair: b.sum(b.matmul(*pair)), operands)
    assert largest.size <= 4 * operands[0].nbytes


@pytest.mark.parametrize("op", ["matmul", "bmm"])
def test_integer_products_are_refused(m, op):
    x = m.ones((2, 3, 3), dtype="int32")
    with pytest.raises(ValueError, match="Unsupported dtype int32"):
        getattr(m, op)(x, x)
    assert m.route(op, "int32") == "missing"


def test_autocast_narrows_nothing(mode):
    b = xb.get_backend(f"torch-cpu+{mode}")
    x = b.asarray(normal(5, 41))
    with torch.autocast("cpu"):
        inside = b.linear(x, x)
    assert bits(b, inside) == bits(b, b.linear(x, x))


def test_probes_run_outside_the_compiler_and_transforms(mode):
    b = TorchBackend("cpu", mode)
    x = b.asarray(normal(3, 20))

    def loss(x):
        return b.sum(b.tanh(b.linear(x, x)))

    assert bits(b, torch.func.grad(loss)(x[:2])) == bits(b, b.backward(loss, x[:2])[1])
    assert bits(b, torch.compile(loss, backend="eager", fullgraph=True)(x)) == bits(b, loss(x))


def test_a_complex_product_of_no_terms(b):
    b = xb.get_backend(f"{b.name}+invariant")
    x, weight = (b.zeros(shape, dtype="complex64") for shape in ((0,), (1, 0)))
    assert b.to_numpy(b.linear(x, weight, b.ones(1, dtype="complex64"))).tolist() == [1]


@pytest.mark.parametrize("length", [4, 8, 12, 40, 64, 400])
def test_a_small_term_of_a_transform_keeps_its_digits_where_a_large_one_has_no_say(m, length):
    small = np.float32(1e-7 / 3)
    signal = m.to_numpy(m.hfft(m.asarray(np.array([small, 1], np.float32)), n=length))
    np.testing.assert_allclose(signal, small + 2 * np.cos(2 * np.pi * np.arange(length) / length), atol=1e-6)
    np.testing.assert_allclose(signal[length // 4], small, rtol=1e-6)
