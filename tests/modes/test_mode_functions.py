"""Elementwise functions, sums and refusals in the modes."""

import numpy as np
import pytest
import scipy.special
import torch
from mode_helpers import FRAMEWORKS, bits, normal
from torch.fx.experimental.proxy_tensor import make_fx

import xbackend as xb
from xbackend._algorithms import tree_sum
from xbackend._algorithms.float32 import exponentials
from xbackend._algorithms.float32.real import Real
from xbackend._core.op import DECLARED, Rounding, ops_that_round
from xbackend.adapters._torch.backend import TorchBackend


def everywhere(seed):
    """Every magnitude, the neighbourhoods of 0 and 1, and the special values."""
    random, count = np.random.RandomState(seed), 2000
    signs = random.choice([-1, 1], count)
    parts = [random.uniform(-reach, reach, count) for reach in (1, 8, 110)]
    parts += [signs * 2 ** random.uniform(-149, 127.9, count), 1 + signs * 2 ** -random.uniform(0, 24, count)]
    parts.append(random.choice([0.0, -0.0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf, np.nan], count))
    return np.concatenate(parts).astype(np.float32)


@pytest.mark.parametrize("op", ops_that_round(Rounding.ELEMENTARY))
def test_a_formula_is_accurate_and_the_same_on_every_framework(op):
    operands = [everywhere(seed) for seed in DECLARED[op].operands]
    backends = [xb.get_backend(f"{name}+reproducible") for name in FRAMEWORKS]
    results = [b.to_numpy(getattr(b, op)(*map(b.asarray, operands))) for b in backends]
    assert len({bits(backends[0], result) for result in results}) == 1

    got, function = results[0], scipy.special.erf if op == "_erf" else getattr(np, op)
    with np.errstate(all="ignore"):
        exact = function(*[x.astype(float) for x in operands])
        rounded = (got == exact.astype(np.float32)) | (np.isnan(got) & np.isnan(exact))
        # An error in the logarithm grows with the exponent.
        allowed = 3 + (np.minimum(abs(operands[1]), abs(np.log2(abs(exact)))) if op == "pow" else 0)
        close = abs(got - exact) <= allowed * 2.0**-23 * np.maximum(abs(exact), 2.0**-126)
    assert (rounded | close).all()
    assert (np.signbit(got) == np.signbit(exact))[exact == 0].all()


def test_both_ways_to_a_root_round_every_mantissa_correctly(b):
    x = np.arange(*np.float32([1, 4]).view(np.int32), dtype=np.int32).view(np.float32)
    for part in np.split(x, 64):
        assert np.array_equal(b.to_numpy(exponentials.sqrt(Real(b, b.asarray(part))).tensor), np.sqrt(part))
    mode, x = xb.get_backend(f"{b.name}+reproducible"), np.concatenate([x, everywhere(0)])
    with np.errstate(invalid="ignore"):
        assert bits(b, mode.sqrt(b.asarray(x))) == bits(b, np.sqrt(x))


def test_exact_roots_and_powers_come_out_exactly(b):
    b = xb.get_backend(f"{b.name}+reproducible")
    whole, exponents = np.arange(4097, dtype=np.float32), np.arange(-149, 128, dtype=np.float32)
    np.testing.assert_array_equal(b.to_numpy(b.sqrt(b.pow(b.asarray(whole), 2))), whole)
    powers = b.pow(2, b.asarray(exponents))
    np.testing.assert_array_equal(b.to_numpy(powers), 2.0 ** exponents.astype(float))
    np.testing.assert_array_equal(b.to_numpy(b.log2(powers)), exponents)


def test_a_kernel_with_a_tail_of_its_own_is_not_used():
    def exp(x):
        tail = torch.arange(x.numel()).reshape(x.shape) >= x.numel() // 8 * 8
        return torch.where(tail, x.double().exp().to(x.dtype), torch.exp2(x * 1.4426950408889634))

    class WithTail(TorchBackend):
        def _natives(self):
            return {**super()._natives(), "exp": exp}

    b, formula = WithTail("cpu", "invariant"), xb.get_backend("torch-cpu+reproducible")
    x = b.asarray(normal(100))
    assert b.route("exp", "float32") == "composed"
    assert bits(b, b.exp(x)) == bits(b, formula.exp(x))
    with pytest.raises(xb.Unsupported):
        b.exp(b.astype(x, "float64"))


def test_a_sum_ignores_trailing_zeros_and_the_axis_that_it_runs_along(m):
    x = normal(3, 700)
    x[2] = -0.0
    for length in (1, 5, 256, 257):
        cut = np.where(np.arange(700) < length, x, 0)
        sums = (
            m.sum(m.asarray(x[:, :length]), axis=1),
            m.sum(m.asarray(cut), axis=1),
            m.sum(m.asarray(cut.T), axis=0),
        )
        assert len({bits(m, total) for total in sums}) == 1


def test_an_id_gets_the_same_sum_beside_any_other_ids(m):
    ids, values = np.random.RandomState(0).randint(4, size=90), normal(90, 5)

    def added(kept):
        return m.to_numpy(m.index_add(m.zeros((6, 5)), m.asarray(ids[kept]), m.asarray(values[kept])))

    expected = [values[ids == row].sum(0, dtype=float) for row in range(6)]
    np.testing.assert_allclose(added(ids >= 0), expected, atol=1e-5)
    assert bits(m, added(ids == 2)[2]) == bits(m, added(ids >= 0)[2])


def test_a_bad_matrix_is_named(b):
    b = xb.get_backend(f"{b.name}+invariant")
    with pytest.raises(xb.LinAlgError, match=r"\(1,\)"):
        b.inv(b.asarray([[[1.0]], [[0.0]]]))


@pytest.mark.parametrize(("op", "dtype"), [("svd", "float32"), ("eigh", "float32"), ("exp", "float64")])
def test_what_a_mode_cannot_vouch_for_is_refused(b, op, dtype):
    b = xb.get_backend(f"{b.name}+reproducible")
    assert b.route(op, dtype) == "missing"
    with pytest.raises(xb.Unsupported, match="reproducible"):
        getattr(b, op)(b.eye(2, dtype=dtype))


def test_invariant_covers_every_float32_op_and_reproducible_all_but_the_iterative(b):
    def missing(backend):
        return {op for op in xb.OPS if backend.route(op, "float32") == "missing"}

    assert missing(xb.get_backend(f"{b.name}+invariant")) == missing(b)
    iterative = {"svd", "svdvals", "eig", "eigvals", "eigh", "eigvalsh", "pinv", "matrix_rank"}
    assert missing(xb.get_backend(f"{b.name}+reproducible")) == missing(b) | iterative


def test_the_gradient_of_qr_has_the_same_bits_on_every_framework():
    def gradient(b):
        cotangent = type(b.qr(b.eye(1)))(
            b.asarray(normal(2, 5, 3, seed=1)), b.asarray(normal(2, 3, 3, seed=2))
        )
        return bits(b, b.vjp(b.qr, (b.asarray(normal(2, 5, 3)),), cotangent)[1][0])

    assert len({gradient(xb.get_backend(f"{name}+reproducible")) for name in FRAMEWORKS}) == 1


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_complex_product_keeps_the_sign_of_a_zero_part(name):
    b = xb.get_backend(f"{name}+reproducible")
    minus_one = b.asarray(np.array([-1], "complex64"))
    assert np.signbit(b.to_numpy(b.multiply(minus_one, minus_one)).imag).all()


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_sign_of_minus_zero_has_the_same_bits(name):
    b = xb.get_backend(f"{name}+reproducible")
    assert not np.signbit(b.to_numpy(b.sign(b.asarray(np.array([-0.0], "float32"))))).any()


@pytest.mark.parametrize("mode", ["invariant", "reproducible"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_rope_with_kept_waves_has_the_bits_of_one_that_computes_them(b, mode, dtype):
    b = xb.get_backend(f"{b.name}+{mode}")
    x = b.normal((2, 3, 8), seed=0, dtype=dtype)

    def bits(offset):
        out, (gradient,) = b.vjp(lambda x: b.rope(x, offset=offset), (x,), x)
        return [b.to_numpy(part).tobytes() for part in (out, gradient)]

    for offset in (0, 900, 0):
        assert bits(offset) == bits(b.asarray(offset))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 1, 2), (2, 5, 1), (2, 256, 3), (1, 70000, 1)], ids=str)
def test_a_small_sum_has_the_bits_of_the_frameworks_own_folds(b, shape, dtype, monkeypatch):
    terms = normal(*shape).astype(dtype) * 1e-37  # so that some are subnormal
    terms[1:2] = -0.0
    on_host = bits(b, tree_sum.tree_sum(b, b.asarray(terms)))
    monkeypatch.setattr(tree_sum, "_FEW_TERMS", 0)
    assert bits(b, tree_sum.tree_sum(b, b.asarray(terms))) == on_host


def test_a_recorded_graph_holds_a_small_sum_and_not_its_value(mode):
    b, x = xb.get_backend(f"torch-cpu+{mode}"), torch.ones(2, 3)
    assert make_fx(lambda x: b.sum(x, axis=1))(x)(2 * x).tolist() == [6, 6]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
@pytest.mark.parametrize(
    "optimizer", [xb.Adam(lr=0.3, weight_decay=0.1), xb.AdamW(lr=0.3)], ids=["Adam", "AdamW"]
)
def test_adam_updates_an_element_alike_in_any_parameter_and_on_any_threads(optimizer, dtype):
    b, before = xb.get_backend("torch-cpu+invariant"), torch.get_num_threads()
    start, grad = (b.asarray(normal(4099, seed=seed), dtype) for seed in (0, 1))

    def updated(length):
        params, grads, state = list(start.split(length)), list(grad.split(length)), None
        for _ in range(3):
            params, state = b.optimizer_step(optimizer, params, grads, state)
        return [bits(b, torch.cat(column)) for column in (params, state["exp_avg"], state["exp_avg_sq"])]

    whole = updated(4099)
    assert updated(7) == whole
    try:
        torch.set_num_threads(7)
        assert updated(1000) == whole
    finally:
        torch.set_num_threads(before)
