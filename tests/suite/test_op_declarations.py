"""A mistake in one of the suite's tables fails on import or here, by name."""

from typing import get_args

import numpy as np
import pytest

import xbackend as xb
from xbackend_suites import Case
from xbackend_suites._cases import catalog
from xbackend_suites._cases.validity import require_valid_names
from xbackend_suites._generators import GENERATORS, generate
from xbackend_suites._generators.base import BaseSample
from xbackend_suites._model import fills
from xbackend_suites._model.op import DECLARATIONS, Op, register, sample
from xbackend_suites._model.vocabulary import GeneratorName, Route
from xbackend_suites._ops import FAMILIES, OPS

EVERYTHING = catalog.calls(profile="full", huge=True)


def test_every_op_of_the_library_is_declared_in_its_familys_file():
    homes = {op.name: family for family, ops in FAMILIES.items() for op in ops}
    assert sorted(xb.OPS.keys() - homes.keys()) == [], "these ops have no declaration in the suite's _ops/"
    assert homes == dict(xb.OPS)


def test_every_generator_has_a_name_that_an_op_can_opt_out_of():
    assert tuple(GENERATORS) == get_args(GeneratorName)


def test_every_sample_and_every_declaration_has_a_case():
    names = {(call.op, call.name) for call in EVERYTHING}
    assert [
        (op.name, name) for op in OPS.values() for name in op.samples if (op.name, name) not in names
    ] == []
    assert DECLARATIONS.keys() - {call.declared_as for call in EVERYTHING} <= OPS.keys()


def test_every_name_in_every_case_exists():
    mistakes = {}
    for call in EVERYTHING:
        try:
            require_valid_names(call)
        except ValueError as error:
            mistakes[call.id] = str(error)
    assert mistakes == {}


def test_the_library_gives_only_routes_that_the_suite_knows(b):
    assert {b.route(op, dtype) for op in xb.OPS for dtype in ("bfloat16", "complex64")} <= set(
        get_args(Route)
    )


def declare(one=None, **fields):
    return Op("mine", np.negative, {"plain": one or sample("bmn")}, **fields)


def first_sample(op):
    return BaseSample(op, "plain", op.samples["plain"], primary=True)


@pytest.mark.parametrize(
    ("mistake", "name"),
    [
        (lambda: declare(dtypes=("flaot32",)), "flaot32"),
        (lambda: declare(terms_dtype="half"), "half"),
        (lambda: declare(without={"view": "none"}), "view"),
        (lambda: declare(varied=("plane",)), "plane"),
        (lambda: declare(scale="exactly"), "exactly"),
        (lambda: declare(nonempty="z"), "z"),
        (lambda: declare(independent={"batch": 0}), "batch"),
        (lambda: declare(sample("n").only("bf16")), "bf16"),
        (lambda: declare(sample("n").overriding(cal=abs)).by_name, "cal"),
        (lambda: list(generate(declare(sample("n").having(signed_zero=True)))), "signed_zero"),
        (lambda: list(first_sample(declare()).values("x", ["int33"])), "int33"),
        (lambda: list(first_sample(declare()).values("x", quick=["int33"])), "int33"),
        (lambda: list(first_sample(declare()).gradients("x", ["float33"])), "float33"),
        (lambda: register("sum", declare()), "sum"),
        (lambda: fills.Fill("nromal"), "nromal"),
        (lambda: fills.ids("n", negativ=True), "negativ"),
        (lambda: require_valid_names(Case("softmax", [Case.input("n")], {"axs": 0})), "axs"),
        (lambda: require_valid_names(Case("exp", [Case.input("n")], state="repeted")), "repeted"),
        (lambda: require_valid_names(Case("exp", [Case.input("n")], raises="ValueEror")), "ValueEror"),
        (lambda: require_valid_names(Case("exp", [Case.input("n")], requires=("troch",))), "troch"),
        (lambda: require_valid_names(Case("exp", [Case.input("n")], sizes={"nn": 3})), "nn"),
        (lambda: require_valid_names(Case("exp", [Case.input("n")], along="b")), "b"),
    ],
)
def test_a_misspelt_name_is_named(mistake, name):
    with pytest.raises((ValueError, TypeError), match=f"'{name}'|^{name} "):
        mistake()
