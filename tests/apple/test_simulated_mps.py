"""The torch adapter under MPS's simulated rules."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from simulated_mps import PRODUCTS, Abort, MpsRules, SimulatedMps, side_of, simulated_mps
from simulated_suite import failures, repairs_for, sample, status
from torch.utils.checkpoint import checkpoint

import xbackend as xb
import xbackend_suites
from xbackend.adapters._torch.backend import TorchBackend

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

CPU = xb.get_backend("torch-cpu")
OLDEST = simulated_mps("2.10")


@pytest.fixture
def rules():
    with MpsRules() as mode:
        yield mode


@pytest.fixture(scope="module")
def shared():
    return simulated_mps()


@pytest.fixture
def mps(rules, shared):
    return shared


def raw_status(b, case_id):
    try:
        return status(b.raw, case_id)
    except Abort:
        return "crash"


@pytest.mark.parametrize("check", ["correctness", "gradient", "invariance"])
def test_the_whole_quick_profile(mps, check):
    assert failures(mps, xbackend_suites.cases(check=check)) == {}


@pytest.mark.parametrize("mode", ["invariant", "reproducible"])
def test_a_sample_in_each_mode(rules, mode):
    assert failures(simulated_mps(mode=mode), sample()) == {}


def test_reproducible_has_the_cpus_bits_without_float64(rules):
    def run(b):
        x, weight = b.normal((5, 70), seed=0), b.normal((9, 70), seed=1)
        loss, grad = b.backward(lambda w: b.sum(b.square(b.softmax(b.linear(x, w)))), weight)
        return b.to_numpy(loss).tobytes(), b.to_numpy(grad).tobytes()

    assert run(simulated_mps(mode="reproducible")) == run(xb.get_backend("torch-cpu+reproducible"))


@pytest.mark.parametrize("case_id", sorted({repair.case for repair in repairs_for(OLDEST, "mps")}))
def test_each_repairs_case_fails_raw_and_passes_repaired(case_id):
    with MpsRules("2.10"):
        assert raw_status(OLDEST, case_id) in ("fail", "unsupported", "crash")
        assert status(OLDEST, case_id) == "pass"


@pytest.mark.parametrize(
    ("case_id", "raw"),
    [
        ("svdvals/correctness/float32/tall", "unsupported"),
        ("qr/correctness/complex64/tall", "unsupported"),
        ("det/gradient/complex64/plain", "unsupported"),
        ("cholesky/correctness/complex64/plain", "fail"),
        ("solve/correctness/float32/shared-right-side", "fail"),
        ("layer_norm/correctness/bfloat16/with-float32", "fail"),
        ("embedding/correctness/float32/past-the-end", "fail"),
        ("bmm/correctness/complex64/conjugated", "fail"),
        ("add/correctness/bfloat16/with-float32", "crash"),
        ("add/correctness/float32/plain", "pass"),
        ("solve/gradient/float32/plain", "pass"),
    ],
)
def test_raw_is_the_frameworks_own_result(mps, case_id, raw):
    assert (raw_status(mps, case_id), status(mps, case_id)) == (raw, "pass")


def test_solves_gradient_in_2_10():
    with MpsRules("2.10"):
        assert raw_status(OLDEST, "solve/gradient/float32/plain") == "fail"
        assert status(OLDEST, "solve/gradient/float32/plain") == "pass"


@pytest.mark.parametrize(
    ("op", "dtype", "route"),
    [
        *[(op, "float32", "host") for op in ("svd", "svdvals", "pinv", "eigh", "eigvalsh", "matrix_rank")],
        *[(op, "complex64", "host") for op in ("qr", "solve", "solve_triangular", "inv", "det", "cholesky")],
        *[(op, "float32", "native") for op in ("qr", "solve", "inv", "cholesky", "add", "matmul")],
        ("eigh", "bfloat16", "host"),
        ("qr", "bfloat16", "upcast"),
        ("bmm", "complex64", "composed"),
        ("add", "float64", "missing"),
    ],
)
def test_routes_are_known_before_any_call(rules, op, dtype, route):
    assert simulated_mps().route(op, dtype) == route


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int64"])
def test_nothing_but_linear_algebra_leaves_the_device(mps, dtype):
    assert [
        op for op, family in xb.OPS.items() if family != "linalg" and mps.route(op, dtype) == "host"
    ] == []


def test_a_release_with_the_kernels_keeps_them_on_the_device():
    with MpsRules(mended=("_linalg_eigh", "_linalg_svd", *PRODUCTS)) as rules:
        b = simulated_mps()
        assert [b.route(op, "float32") for op in ("eigh", "svd")] == ["native", "native"]
        assert b.route("bmm", "complex64") == "native"
        assert status(b, "eigh/gradient/float32/plain") == "pass"
        assert rules.on_host == set()


def test_a_partial_fix_of_the_conjugate_bit_is_noticed():
    with MpsRules(mended=("bmm", "mm", "mv", "dot")):
        assert status(simulated_mps(), "linear/gradient/complex64/bias") == "pass"


@pytest.mark.parametrize("lacking", ["tanh", "tanh_backward"])
def test_a_missing_kernel_or_gradient_goes_to_the_host(lacking):
    with MpsRules(lacks=(lacking,)) as rules:
        b = simulated_mps()
        b.tanh(b.ones(2))
        x = b.asarray([0.5, -1.0]).requires_grad_()
        y = b.tanh(x)
        y.sum().backward()
        assert (b.route("tanh", "float32"), side_of(y), side_of(x.grad)) == ("host", "device", "device")
        assert {"tanh", "tanh_backward"} <= rules.on_host
        np.testing.assert_allclose(b.to_numpy(x.grad), 1 - np.tanh([0.5, -1.0]) ** 2, rtol=1e-6)
        assert status(b, "tanh/gradient/float32/jvp-of-jvp") == "pass"


def test_a_gap_that_the_probe_misses_goes_to_the_host():
    with MpsRules(lacks=("dot",)) as rules:
        b = simulated_mps()
        assert b.route("matmul", "float32") == "native"
        assert b.to_numpy(b.matmul(b.ones(3), b.ones(3))) == 3
        assert "dot" in rules.on_host


@pytest.mark.parametrize(("op", "kernel"), [("permute_dims", "permute"), ("tile", "repeat")])
def test_an_op_is_probed_whatever_its_parameters_are_called(op, kernel):
    with MpsRules(lacks=(kernel,)):
        assert simulated_mps().route(op, "float32") == "host"


@pytest.mark.parametrize(
    "message",
    [
        "Convolution is supported only for Floating types",
        "softmax only supported for floating types",
        "frac_out_mps is only implemented for floating types",
        "Undefined type ComplexFloat",
        "Not implemented for long on MPS",
        "MPS supports tensors with dimensions <= 16, but got 17.",
    ],
)
def test_the_wheels_words_for_a_refusal_send_the_call_to_the_host(rules, message):
    def refuse(x):
        raise RuntimeError(message)

    class Refusing(SimulatedMps):
        def _natives(self):
            return super()._natives() | {"tanh": refuse}

    b = Refusing()
    assert (b.route("tanh", "float32"), b.to_numpy(b.tanh(b.zeros(())))) == ("host", 0)
    with pytest.raises(xb.Unsupported):
        b.raw.tanh(b.zeros(()))


def test_the_private_lu_goes_to_the_host(mps):
    x = mps.normal((4, 4), seed=0, dtype="complex64")
    order, lower, upper = map(mps.to_numpy, mps._lu(x))
    np.testing.assert_allclose(lower @ upper, mps.to_numpy(x)[order], atol=1e-5)


def test_the_complex_bmm_gradient_under_torchs_own_autograd(mps):
    def gradients(b):
        drawn = [CPU.to_numpy(CPU.normal((4, 64, n), seed=n, dtype="complex64")) for n in (64, 1)]
        left, right = (b.asarray(x).requires_grad_() for x in drawn)
        b.bmm(left, right).abs().square().sum().backward()
        return np.concatenate([b.to_numpy(x.grad).ravel() for x in (left, right)])

    expected = gradients(CPU)
    assert np.abs(gradients(mps) - expected).max() < 1e-5 * np.abs(expected).max()
    assert np.abs(gradients(mps.raw) - expected).max() > 0.5 * np.abs(expected).max()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
@pytest.mark.parametrize("shapes", [((2, 40000), (3, 40000)), ((200, 200, 2), (3, 2)), ((2, 2), (40000, 2))])
def test_long_sums_in_the_value_and_in_either_gradient(mps, shapes, dtype):
    def results(b):
        x, weight = (b.normal(shape, seed=at, dtype=dtype) for at, shape in enumerate(shapes))
        seed = b.normal((*shapes[0][:-1], shapes[1][0]), seed=2, dtype=dtype)
        return [b.to_numpy(t).astype(complex) for t in xb.tree_leaves(b.vjp(b.linear, (x, weight), seed))]

    for found, expected in zip(results(mps), results(CPU), strict=True):
        assert np.abs(found - expected).max() <= 0.01 * np.abs(expected).max()


def test_repairs_are_left_off_where_the_fault_is_gone():
    def faults(b):
        return " ".join(x.fault for x in repairs_for(b, "mps"))

    assert "M1 and M2" in faults(simulated_mps(hardware=None))
    assert "M1 and M2" not in faults(simulated_mps(hardware="Apple M3 Max"))
    assert faults(CPU) == ""


@pytest.mark.parametrize("op", ["add", "subtract", "multiply", "divide", "maximum"])
def test_mixed_dtypes_are_cast_before_the_kernel(mps, op):
    half, single = mps.ones(3, dtype="bfloat16"), mps.asarray(0.5)
    for _ in range(2):  # the second call may take the shortcut
        getattr(mps, op)(half, half)
        assert mps.dtype(getattr(mps, op)(half, single)) == "bfloat16"
    with pytest.raises(Abort):
        getattr(mps.raw, op)(half, single)


@pytest.mark.parametrize("optimizer", [xb.SGD, xb.Adam, xb.AdamW, xb.Muon])
def test_a_tensor_hyperparameter_with_bfloat16_parameters(mps, optimizer):
    def stepped(b, lr):
        param, grad = (b.normal((4, 3), seed=seed, dtype="bfloat16") for seed in (0, 1))
        return b.to_numpy(b.optimizer_step(optimizer(lr=lr), param, grad)[0]).astype(np.float32)

    for lr in (mps.asarray(0.125), torch.tensor(0.125, dtype=torch.float64)):
        np.testing.assert_allclose(stepped(mps, lr), stepped(CPU, 0.125), atol=2**-6)


def test_float64_gets_a_clear_error(mps, tmp_path):
    CPU.save(tmp_path / "wide", CPU.ones(2, dtype="float64"))
    for call in (
        lambda: mps.asarray(np.ones(2)),
        lambda: mps.asarray(torch.ones(2, dtype=torch.float64)),
        lambda: mps.zeros(2, dtype="float64"),
        lambda: mps.astype(mps.ones(2), "float64"),
        lambda: mps.normal((2,), seed=0, dtype="float64"),
        lambda: mps.load(tmp_path / "wide"),
    ):
        with pytest.raises(xb.Unsupported, match="has no float64; use float32"):
            call()
    with pytest.raises(xb.Unsupported, match="support float64"):
        mps.raw.zeros(2, dtype="float64")
    narrowed = mps.asarray(torch.ones(2, dtype=torch.float64), "float32")
    assert (mps.dtype(narrowed), side_of(narrowed)) == ("float32", "device")


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_first_use_without_gradients_still_tries_the_gradient(context):
    with MpsRules(lacks=("tanh_backward",)):
        b = simulated_mps()
        with context():
            b.tanh(b.ones(2))
        assert b.route("tanh", "float32") == "host"


@pytest.mark.parametrize("device", ["mps", "cpu"])
def test_a_first_use_inside_activation_checkpointing(device):
    with MpsRules() if device == "mps" else nullcontext():
        b = simulated_mps() if device == "mps" else CPU
        x = b.asarray([0.0, 1.0]).requires_grad_()
        checkpoint(lambda x: b.sin(b.exp(x)), x, use_reentrant=False).sum().backward()
    np.testing.assert_allclose(b.to_numpy(x.grad), np.cos(np.exp([0, 1])) * np.exp([0, 1]), rtol=1e-6)


def test_the_layers_compile_as_one_graph():
    # The compiler stands aside under a dispatch mode, so this has the layers without the rules.
    class Compilable(SimulatedMps):
        _placement = staticmethod(lambda device: torch.device("cpu"))
        _move, _natives = TorchBackend._move, TorchBackend._natives

    def loss(b, x):
        z = b.astype(b.add(b.matmul(x, b.matrix_transpose(x)), b.eye(3)), "complex64")
        return b.sum(b.abs(b.cholesky(z))) + b.sum(b.solve(b.real(z), b.tanh(x)))

    b, x = Compilable(), CPU.normal((3, 3), seed=0).requires_grad_()
    found = torch.compile(lambda x: loss(b, x), fullgraph=True, backend="aot_eager")(x)
    expected = loss(CPU, x)
    torch.testing.assert_close(*[(y, *torch.autograd.grad(y, x)) for y in (found, expected)])


def test_a_gpu_that_cannot_allocate_is_unavailable(monkeypatch):
    def out_of_memory(*args, **kwargs):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 0 bytes)")

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", out_of_memory)
    with pytest.raises(xb.BackendUnavailable, match=r"out of memory.*torch-cpu"):
        xb.get_backend("torch-mps")
    assert xb.get_backend("torch").name == "torch-cpu"


def test_synchronize_waits_for_the_gpu(monkeypatch):
    waits = []
    monkeypatch.setattr(torch.mps, "synchronize", lambda: waits.append(True))
    TorchBackend("mps").synchronize()
    assert waits == [True]
