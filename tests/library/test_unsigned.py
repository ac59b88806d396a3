import mlx.core as mx
import numpy as np
import pytest

import xbackend as xb

WIDE = ("uint16", "uint32", "uint64")


@pytest.fixture(params=["torch-cpu", "mlx-cpu"])
def holder(request):
    return xb.get_backend(request.param)


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        ("uint8", "uint16", "uint16"),
        ("uint16", "int8", "int32"),
        ("uint16", "int64", "int64"),
        ("uint32", "int32", "int64"),
        ("uint32", "uint64", "uint64"),
        ("uint64", "bool", "uint64"),
        ("uint64", "float16", "float16"),
    ],
)
def test_they_promote_as_the_standard_says(holder, first, second, joined):
    x, y = holder.ones(2, dtype=first), holder.ones(2, dtype=second)
    for op in (holder.add, holder.multiply, holder.maximum):
        assert holder.dtype(op(x, y)) == holder.dtype(op(y, x)) == holder.result_type(first, second) == joined


def test_nothing_holds_both_uint64_and_a_negative_number(holder):
    x = holder.ones(2, dtype="uint64")
    with pytest.raises(TypeError, match="no dtype holds both uint64 and int8"):
        holder.add(x, holder.ones(2, dtype="int8"))
    with pytest.raises(ValueError, match="doesn't fit in uint64"):
        holder.less(x, -1)
    assert not holder.can_cast("uint64", "int64") and not holder.can_cast("int8", "uint64")


def test_numbers_in_the_upper_half_of_uint64(holder):
    top = 2**64 - 1
    x = holder.full(2, top, dtype="uint64")
    assert holder.to_numpy(holder.subtract(x, 2**63)).tolist() == [2**63 - 1] * 2
    assert holder.to_numpy(holder.clip(x, max=top - 1)).tolist() == [top - 1] * 2
    assert holder.to_numpy(holder.arange(top - 2, top, dtype="uint64")).tolist() == [top - 2, top - 1]
    assert holder.to_numpy(holder.randint(9, top - 1, top, seed=0, dtype="uint64")).tolist() == [top - 1] * 9
    with pytest.raises(IndexError):
        holder.take(holder.ones(3), x)


def test_the_positions_that_mlx_gives_are_operands():
    b = xb.get_backend("mlx-cpu")
    assert b.to_numpy(b.add(mx.argmax(mx.array([1, 5, 2])), 1)) == 2


@pytest.mark.parametrize("dtype", WIDE)
def test_they_are_saved_and_loaded(holder, dtype, tmp_path):
    values = np.array([0, np.iinfo(dtype).max], dtype)
    holder.save(tmp_path / "file", holder.asarray(values))
    np.testing.assert_array_equal(holder.to_numpy(holder.load(tmp_path / "file")), values, strict=True)
    with pytest.raises(xb.Unsupported, match=f"paddle-cpu has no {dtype}; use int64"):
        xb.get_backend("paddle-cpu").load(tmp_path / "file")
