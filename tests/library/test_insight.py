"""What a backend tells of its ops: signatures, and `explain`."""

import inspect
import pydoc
import re
from pathlib import Path

import pytest
from library_helpers import snapshot

import xbackend as xb
from xbackend._core.op import DECLARED

ROOT = Path(__file__).parents[2]
MODES = ["", "+raw", "+invariant", "+reproducible"]


@pytest.mark.parametrize("mode", MODES)
def test_a_bound_op_has_the_declared_signature_and_contract(b, mode):
    b = xb.get_backend(b.name + mode)
    for name in xb.OPS:
        declared, bound = getattr(xb.Backend, name), getattr(b, name)
        assert inspect.signature(bound) == inspect.signature(declared.__get__(b)), name
        assert (bound.__name__, bound.__doc__) == (name, declared.__doc__)
    assert re.search(
        r"softmax\(x: .*, axis: .* = -1\)", pydoc.render_doc(b.softmax, renderer=pydoc.plaintext)
    )
    assert inspect.signature(b.linalg.qr) == inspect.signature(b.qr)


@pytest.mark.parametrize("mode", MODES)
def test_every_parameter_works_as_a_keyword(b, mode):
    b, compared = xb.get_backend(b.name + mode), 0
    for name in xb.OPS:
        op = DECLARED[name]
        if op.example is None or op.variadic:
            continue
        args, keywords = op.example.arguments(b, "float32" if "float32" in op.domain.dtypes else "int32")
        try:
            expected = getattr(b, name)(*args, **keywords)
        except xb.Unsupported:
            continue
        got = getattr(b, name)(**op.signature.bind(*args, **keywords).arguments)
        if not name.startswith("empty") and not callable(got):
            assert snapshot(b, got) == snapshot(b, expected), name
        compared += 1
    assert compared > 150


def test_a_name_that_is_not_declared_is_no_keyword(b):
    x = b.ones((2, 2))
    for name in ("maximum", "matmul", "add"):
        with pytest.raises(TypeError, match=name):
            getattr(b, name)(a=x, b=x)


def test_explain_lists_the_layers_in_the_order_that_they_run():
    text = xb.get_backend("torch-cpu").explain("cross_entropy", "bfloat16")
    assert text.splitlines()[0].endswith(": upcast")
    assert re.findall(r"^\d\. (.*)", text, re.MULTILINE) == [
        "the contract, which promotes and checks the arguments",
        "layer: upcast",
        "in float32, repair: mean of kept rows",
        "in float32, torch's native spelling",
    ]
    assert "condition: when reduction is 'mean'\n   fault: the mean of no rows is NaN" in text


def test_explain_leaves_out_what_a_layer_hides_and_what_a_probe_rules_out():
    b = xb.get_backend("torch-cpu+reproducible")
    assert "native" not in b.explain("mean", "float32")
    assert "missing" not in b.explain("add", "float32")
    assert "layer: missing" in b.explain("exp", "float64")


@pytest.mark.parametrize("mode", MODES)
def test_explain_points_at_real_lines_and_names_each_condition(b, mode):
    b = xb.get_backend(b.name + mode)
    text = "\n".join(b.explain(op, dtype) for op in xb.OPS for dtype in ("int8", "bfloat16", "complex64"))
    assert "when its function" not in text
    for path, line in set(re.findall(r"file: (\S+?)(?::(\d+))?$", text, re.MULTILINE)):
        source = (ROOT / path).read_text(encoding="utf-8").splitlines()
        assert not line or re.search(r"(Layer|Repair)\(", source[int(line) - 1]), (path, line)


def test_explain_for_a_custom_op_a_conversion_and_a_mistake(b):
    assert "with_ops" in b.with_ops(exp=b.exp).explain("exp", "float32")
    assert "converts int32 to float32" in b.explain("exp", "int32")
    assert "floor has no complex64" in b.explain("floor", "complex64")
    with pytest.raises(ValueError, match="nearest are softmax"):
        b.explain("sofmax", "float32")
    with pytest.raises(ValueError, match="unknown dtype"):
        b.explain("softmax", "float")
