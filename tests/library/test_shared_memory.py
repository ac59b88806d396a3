import re
from pathlib import Path

import pytest

import xbackend as xb
from xbackend_suites import cases
from xbackend_suites._model.concrete import ConcreteCall

STORAGE = {
    "torch-cpu": lambda x: x.untyped_storage().data_ptr(),
    "paddle-cpu": lambda x: x.data_ptr() - x.offset,
}


@pytest.mark.parametrize("name", STORAGE)
def test_only_the_documented_ops_share_memory_with_an_argument(name):
    page = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"`(\w+)`", page.partition("### Shared memory")[2].partition("\n### ")[0]))
    b, sharing = xb.get_backend(name), set()

    def storages(nest):
        return {STORAGE[name](x) for x in xb.tree_leaves(nest) if b.is_tensor(x) and 0 not in x.shape}

    for case in cases(dtype=("float32", "int32", "complex64"), check="correctness"):
        concrete = ConcreteCall.draw(case)
        dtypes = {case.kwargs.get("dtype") or case.dtype, *[x.dtype for x in concrete.operands]}
        if not (case.raises or case.spec.call) and dtypes <= set(b.dtypes):
            tensors = concrete.tensors(b)
            results = concrete.run(b, tensors)
            sharing |= {case.op} if storages(tensors) & storages(results) else set()
    assert "reshape" in sharing and sharing <= documented
