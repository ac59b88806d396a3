"""The rig that runs Metal's kernels on a CPU. Most of these need the libraries that `make metal` fetches."""

import os
import re

import numpy as np
import pytest
import run_metal
from metal_rig import wheels
from simulated_suite import case, mends_a_metal_kernel

from xbackend_suites._model.call import Call
from xbackend_suites._model.fills import constant
from xbackend_suites._model.inputs import Input

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def require(framework):
    if obstacle := wheels.obstacle():
        pytest.skip(f"Metal's kernels can't run here: {obstacle}")
    if not wheels.library_path(framework, wheels.pinned(framework)).exists():
        pytest.skip("`make metal` has not fetched the kernels")


def opened(framework):
    require(framework)
    from metal_rig.session import on_kernels

    return on_kernels(framework, wheels.pinned(framework))


@pytest.fixture
def mps():
    with opened("torch") as session:
        yield session


@pytest.fixture
def metal():
    with opened("mlx") as session:
        yield session


@pytest.fixture(params=["mps", "metal"])
def either(request):
    return request.getfixturevalue(request.param)


def test_each_repair_of_a_kernel_is_needed_and_enough(either):
    cited = {x.case for x in either.backend.repairs() if mends_a_metal_kernel(x) and hasattr(x, "case")}
    found = {x: (either.judge(case(x), raw=True).status, either.judge(case(x)).status) for x in cited}
    assert len(found) >= 3
    assert found == dict.fromkeys(cited, ("fail", "pass"))


def test_the_adapter_has_a_macs_repairs_and_its_results_are_marked(either):
    b = either.backend
    for_the_cpu = [x for x in b.repairs() if x.devices == ("cpu",)]
    assert for_the_cpu and not any(x.applies_to(b) for x in for_the_cpu)
    assert b.simulated and b.raw.simulated


def assert_reached(session, kernels_by_case):
    """Under `+raw`, so that a right answer is the kernel's own."""
    for case_id, kernel in kernels_by_case.items():
        verdict = session.judge(case(case_id), raw=True)
        assert verdict.status == "pass", case_id
        assert any(re.match(kernel, name) for name in verdict.kernels), (case_id, verdict.kernels)


def test_torchs_kernels_give_right_answers_on_plain_inputs(mps):
    kernels = {
        "exp/correctness/complex64/plain": "exp_dense_float2",
        "sum/correctness/bfloat16/long-n": "sum_reduction_inner_bfloat",
        "max/correctness/float16/nan": "max_reduction_half",
        "argmax/correctness/float32/nan": "argmax_reduction_float",
        "cumulative_sum/correctness/float32/inner-axis": "cumsum_outer_float",
        "rms_norm/correctness/float16/weight": "rms_norm_half",
        "attention/correctness/float32/fused-decode-boolean-mask": "sdpa_vector",
        "attention/correctness/bfloat16/fused-prompt-square-causal": "prefill_attention",
        "qr/correctness/float32/tall": "linalg_qr_householder|geqrf",
        "embedding/gradient/float32/plain": "embedding_dense_backward",
        "take/gradient/float32/inner-axis": "index_put_accumulate",
        "take_along_axis/gradient/complex64/last-axis": "scatter_add",
    }
    assert_reached(mps, kernels)


def test_mlxs_kernels_give_right_answers_on_plain_inputs(metal):
    kernels = {
        "sin/gradient/float16/plain": "v_Cosfloat16",
        "sum/correctness/complex64/inner-axis": "col_reduce_small",
        "cumulative_sum/gradient/float32/last-axis": "contig_scan_reverse",
        "softmax/correctness/bfloat16/4096-zeros": "block_softmax_bfloat16",
        "logsumexp/correctness/float32/last-axis": "block_logsumexp",
        "rms_norm/gradient/float32/weight": "vjp_rms",
        "rope/gradient/float32/plain": "rope_float32",
        "matmul/gradient/bfloat16/batched": "steel_gemm_fused",
        "matmul/correctness/float32/32768-terms": "steel_gemm_splitk",
        "attention/correctness/float16/fused-decode-causal": "sdpa_vector",
        "attention/correctness/float32/fused-prompt-float-mask": "steel_attention",
    }
    assert_reached(metal, kernels)


@pytest.mark.parametrize(
    ("shape", "terms", "use"),
    [
        ((2, 1), 2**17, lambda b, x, ones: b.broadcast_to(x, (1024, 2, 128))),
        ((2, 1), 2**17, lambda b, x, ones: b.multiply(ones(1024, 2, 128), x)),
        ((2, 1), 2**17, lambda b, x, ones: b.where(ones(1024, 2, 128) > 0, x, 0)),
        ((2, 1), 2**17, lambda b, x, ones: b.clip(-ones(1024, 2, 128), x)),
        ((2, 1), 2**17, lambda b, x, ones: b.tile(x, (1024, 128))),
        ((1, 2), 2**20, lambda b, x, ones: b.repeat(x, 2**20, axis=0)),
        ((2,), 2**18, lambda b, x, ones: b.linear(ones(2**18, 1), ones(2, 1), x)),
        ((2,), 2**20, lambda b, x, ones: b.conv2d(ones(2**13, 1, 8, 16), ones(2, 1, 1, 1), x)),
    ],
    ids=["broadcast_to", "multiply", "where", "clip", "tile", "repeat", "linear", "conv2d"],
)
def test_mlx_sums_the_gradient_of_a_16_bit_broadcast_in_float32(metal, shape, terms, use):
    def gradient(b):
        def ones(*shape):
            return b.ones(shape, dtype="bfloat16")

        x = ones(*shape)
        cotangent = ones(*use(b, x, ones).shape) * 0.1
        return b.to_numpy(b.vjp(lambda x: use(b, x, ones), (x,), cotangent)[1][0]).astype(float) / terms

    np.testing.assert_allclose(gradient(metal.backend), 0.1, rtol=0.01)
    assert abs(gradient(metal.backend.raw) - 0.1).min() > 0.002


def test_a_rows_sum_depends_on_its_batch_unless_the_mode_forbids_it(metal):
    from metal_rig.session import Session

    single = case("sum/invariance/float32/single-column-of-600")
    invariant = Session(metal.gpu, type(metal.backend)("gpu", "invariant"))
    assert (metal.judge(single).status, invariant.judge(single).status) == ("differs", "pass")


def test_a_launch_over_the_cap_is_no_evidence(either):
    verdict = either.judge(Call("negative", [Input((2**22 + 1,), constant(1))], dtype="float16"))
    assert (verdict.status, verdict.kernels) == ("too large", ())


def test_a_probes_launches_are_no_evidence(mps):
    assert mps.judge(case("take/correctness/float32/b=1")) == ("pass", "", ())


def test_subnormals_are_flushed_inside_a_kernel_alone(metal):
    x, out = np.float32([1e-20, 2]), np.empty(2, np.float32)
    metal.gpu.run_each("vv_Multiplyfloat32", 2, a=x, b=x, c=out, size=2)
    assert out.tolist() == [0, 4]
    assert (x * x)[0] > 0


def test_an_unbound_argument_is_refused(metal):
    with pytest.raises(wheels.CannotRun, match="no value for 'size' of the kernel vv_Addfloat32"):
        metal.gpu.run_each("vv_Addfloat32", 1, a=None, b=None, c=None)


def start_without_repairs(framework, version):
    from metal_rig import session

    from xbackend.adapters._mlx.repairs.metal_kernels import KERNEL_FAULTS

    KERNEL_FAULTS.clear()
    session.start(framework, version)


def start_with_an_abort(framework, version):
    from metal_rig import gpu, session

    load = gpu._Kernel
    gpu._Kernel = lambda name, bitcode: os.abort() if "Sin" in name else load(name, bitcode)
    session.start(framework, version)


@pytest.mark.parametrize(
    ("start", "status", "lines"),
    [
        (None, 0, ["2 of 2 cases went through a real kernel", "0 were wrong", "not on a Mac"]),
        (start_without_repairs, 1, ["fail: sum/correctness/bfloat16/65536-ones", "32768, expected 65536"]),
        (start_with_an_abort, 1, ["crash: sin/correctness/float32/plain", "1 of 2 cases", "1 were wrong"]),
    ],
)
def test_the_exit_status_and_the_report(start, status, lines, monkeypatch, capsys, tmp_path):
    require("mlx")
    worker = run_metal.Worker
    monkeypatch.setattr(run_metal, "Worker", lambda usual, *rest: worker(start or usual, *rest))
    monkeypatch.chdir(tmp_path)
    cases = ["--case=sin/correctness/float32/plain", "--case=sum/*/65536-ones"]
    assert run_metal.main(["mlx", *cases]) == status
    printed = capsys.readouterr().out
    assert [line for line in lines if line not in printed] == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("flags", "status"), [([], 2), (["--if-possible"], 0)])
def test_it_says_where_it_cannot_run(flags, status, monkeypatch, capsys):
    monkeypatch.setattr(wheels.platform, "machine", lambda: "aarch64")
    assert run_metal.main(flags) == status
    assert re.search("needs Linux on x86-64.*aarch64. Nothing was checked", capsys.readouterr().err)


def test_the_release_is_toxs_unless_the_environment_names_one(monkeypatch):
    monkeypatch.delenv("TORCH_VERSION", raising=False)
    assert f"torch=={{env:TORCH_VERSION:{wheels.pinned('torch')}}}" in (wheels.ROOT / "tox.ini").read_text()
    monkeypatch.setenv("TORCH_VERSION", "2.14.1")
    assert wheels.pinned("torch") == "2.14.1"
