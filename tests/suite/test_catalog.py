import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import xbackend as xb
from xbackend_suites import _results, cases
from xbackend_suites._cases import catalog
from xbackend_suites._checks import slopes
from xbackend_suites._checks.differences import along
from xbackend_suites._model.concrete import ConcreteCall
from xbackend_suites._ops import OPS

FULL = cases(profile="full")


def test_the_quick_profile_touches_every_op():
    assert {case.op for case in cases()} == set(xb.OPS)


def test_the_full_profile_is_large_and_holds_the_quick_one():
    assert len(FULL) >= 10_000
    assert {case.id for case in cases()} < {case.id for case in FULL}


def test_ids_are_unique_and_have_four_parts():
    ids = Counter(case.id for case in catalog.calls(profile="full", huge=True))
    assert [name for name, count in ids.items() if count > 1 or name.count("/") != 3 or " " in name] == []


def test_gigabyte_cases_need_the_flag():
    extra = set(catalog.calls(profile="full", huge=True)) - set(catalog.calls(profile="full"))
    assert extra and all("2^31" in case.id for case in extra)


def test_every_workload_is_whole_in_the_quick_profile():
    assert len(catalog.WORKLOADS) == 5
    for workload in catalog.WORKLOADS:
        assert cases(workload=workload) == cases(workload=workload, profile="full") != []


def test_filters_take_one_name_or_several():
    chosen = cases(op=["qr", "svd"], dtype="float32", check=("gradient",))
    assert {(case.op, case.dtype, case.check) for case in chosen} == {
        ("qr", "float32", "gradient"),
        ("svd", "float32", "gradient"),
    }


@pytest.mark.parametrize(
    ("filters", "hint"),
    [({"op": "sofmax"}, "softmax"), ({"dtype": "bf16"}, "bfloat16"), ({"profile": "ful"}, "full")],
)
def test_an_unknown_name_gets_the_nearest(filters, hint):
    with pytest.raises(ValueError, match=hint):
        cases(**filters)


def test_listing_imports_no_framework_and_inputs_are_the_same_in_every_process():
    script = """
import sys
from xbackend_suites import cases
from xbackend_suites._model.concrete import ConcreteCall
case = cases(op="bmm", dtype="float32", profile="full")[0]
array = ConcreteCall.draw(case).operands[0].array
print(array.tobytes().hex(), {"torch", "mlx", "paddle"} & set(sys.modules))
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    case = cases(op="bmm", dtype="float32")[0]
    here, other_seed = (ConcreteCall.draw(case, seed).operands[0].array.tobytes().hex() for seed in (0, 1))
    assert printed.split() == [here, "set()"]
    assert here != other_seed


@pytest.mark.parametrize("op", [op.name for op in OPS.values() if op.slopes])
def test_a_closed_form_derivative_matches_differences_of_the_reference(op):
    plain = [
        case
        for case in cases(op, ("float64", "complex128"), "gradient", profile="full")
        if case.name == "plain"
    ]
    assert plain
    for case in plain:
        concrete = ConcreteCall.draw(case)
        with np.errstate(all="ignore"):
            closed = slopes.partial_derivatives(concrete, concrete.wide)
        moving = [index for index, x in enumerate(concrete.wide) if x.dtype != bool]

        def reference(point, concrete=concrete, moving=moving):
            return concrete.reference([*concrete.wide[: moving[0]], *point])

        for index in moving:
            direction = [np.full(concrete.wide[i].shape, float(i == index)) for i in moving]
            (differenced,) = along(reference, concrete.wide[moving[0] :], direction, 1e-6)
            slope = closed[index] if differenced.dtype.kind == "c" else closed[index].real
            defined = ~np.isnan(slope)
            assert defined.mean() > 0.5
            np.testing.assert_allclose(slope[defined], differenced[defined], rtol=1e-6, atol=1e-8)


def test_no_published_id_is_removed():
    """A new sample can displace another's paired cases. The CUDA results list the released catalog."""
    runs = _results.load_all([Path(__file__).parents[2] / "community-results"])
    published = {name for run in runs for name in run.cases}
    assert len(published) > 40_000
    assert published - {case.id for case in catalog.calls(profile="full", huge=True)} == set()
