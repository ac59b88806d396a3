"""Calls as plain data: packed, saved, and read back."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import xbackend as xb
from xbackend_suites import Case, cases, check
from xbackend_suites._cases import catalog
from xbackend_suites._cases.saved import load_calls, save_call
from xbackend_suites._checks.judge import evaluate
from xbackend_suites._generators import generate
from xbackend_suites._model.call import Call
from xbackend_suites._model.call_format import PackedCall, pack, unpack
from xbackend_suites._model.case import custom_cases
from xbackend_suites._model.concrete import ConcreteCall
from xbackend_suites._model.dtypes import ALL, round_to
from xbackend_suites._model.errors import UsageError
from xbackend_suites._model.inputs import Input, given
from xbackend_suites._model.op import Op, sample
from xbackend_suites._model.views import Strides, to_backend
from xbackend_suites._search.shrink import shrink

DATA = Path(__file__).parent / "data"


def exactly(value):
    """A form that is equal only where types and bits are. A function in it is an error."""
    if dataclasses.is_dataclass(value):
        return type(value), [exactly(getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict | list | tuple):
        return type(value), list(map(exactly, value.items() if isinstance(value, dict) else value))
    assert not callable(value)
    return repr(value)


def arrays(call, seed=0):
    return exactly([operand.array for operand in ConcreteCall.draw(call, seed).operands])


def test_the_whole_catalog_is_plain_data_and_comes_back_as_it_was():
    for call in catalog.calls(profile="full", huge=True):
        assert exactly(unpack(pack(call))) == exactly(dataclasses.replace(call, args=tuple(call.args)))


@pytest.mark.parametrize("dtype", ALL)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_an_array_keeps_its_bits_in_a_folder(tmp_path, dtype, shape):
    array = round_to(np.resize([1.5 - 2j, -0.0, np.nan, 3, -np.inf], shape[::-1]), dtype).T
    call = Call("reshape", (given(array, view="strided"), (-1,)), dtype=dtype)
    save_call(call, tmp_path)
    assert exactly(load_calls(tmp_path)) == exactly([call])


def test_calls_saved_in_format_1_still_open_and_pass(b):
    calls = load_calls(DATA / "calls")
    assert [call.op for call in calls] == ["add", "eigh", "softmax"]
    assert ConcreteCall.draw(calls[0]).operands[0].array.tolist() == [[1 + 2j, 3], [4j, -5]]
    assert [evaluate(b, call).status for call in calls] == ["pass"] * 3


def test_a_renamed_call_keeps_its_draws():
    call = Call("exp", [Input((5,))])
    renamed = unpack(pack(dataclasses.replace(call, name="other", origin=call.id, seed=3)))
    assert arrays(renamed) == arrays(call, seed=3) != arrays(call)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.transpose(2, 0, 1),
        lambda x: x[:, ::2],
        lambda x: x[1:, 1:4, 1::3],
        lambda x: x[::-1, :, ::-2].transpose(1, 2, 0),
        lambda x: x[:, 2:3, 1],
        lambda x: np.broadcast_to(x[1, :, :1], (3, 5, 4)),
        lambda x: x[1, 2, 3, ...],
    ],
)
def test_recorded_strides_are_rebuilt_in_the_framework(b, view):
    array = view(np.arange(4 * 5 * 7, dtype=np.float32).reshape(4, 5, 7))
    strides = Strides(tuple(stride // 4 for stride in array.strides), offset=int(array.min()))
    call = unpack(pack(Call("exp", [given(array / 100, view=strides)])))
    assert evaluate(b, call).status == "pass"
    tensor = to_backend(b, array, strides)
    assert np.array_equal(b.to_numpy(tensor), array)
    if b.framework == "torch" and min(strides.strides, default=0) >= 0:  # torch's flip copies
        long_axes = [axis for axis, length in enumerate(array.shape) if length > 1]
        assert [tensor.stride(axis) for axis in long_axes] == [strides.strides[axis] for axis in long_axes]
        assert tensor.storage_offset() == strides.offset


def test_a_recorded_call_shrinks():
    call = Call("exp", [given(np.arange(24.0).reshape(2, 3, 4), view=Strides((1, 8, 2)))])
    b = xb.get_backend("torch-cpu")
    smallest = shrink(call, 0, lambda one: not first_tensor(b, one).is_contiguous(), seconds=600)
    assert first_tensor(b, unpack(pack(smallest))).numel() == 2


def first_tensor(b, call):
    return ConcreteCall.draw(call).tensors(b)[0]


USER_CASES = [
    Case(
        "apply",
        [Case.input((4,), lambda draw: draw.rng.random(draw.shape)), {"how": np.negative, 1: slice(2)}],
        name=7,
        reference=lambda x, options: options["how"](x[options[1]]),
        call=lambda b, x, options: b.negative(x[options[1]]),
    )
]
USER_OP = Op(
    "doubled",
    lambda x: 2 * x,
    {"plain": sample(Input("bn", lambda draw: draw.rng.random(draw.shape)))},
    dtypes=("float32",),
    call=lambda b, x: b.add(x, x),
)


def test_a_users_case_travels_by_name():
    with pytest.raises(TypeError, match="module:attribute"):
        pack(USER_CASES[0])
    (case,) = custom_cases(f"{__name__}:USER_CASES").values()
    arrived = unpack(pack(case))
    assert arrays(arrived) == arrays(USER_CASES[0])
    assert evaluate(xb.get_backend("torch-cpu"), arrived).status == "pass"


def test_a_users_op_travels_by_name():
    calls = [dataclasses.replace(call, custom=f"{__name__}:USER_OP") for call in generate(USER_OP)]
    arrived = [unpack(pack(call)) for call in calls if call.check == "correctness"]
    assert len(arrived) > 20
    assert {evaluate(xb.get_backend("torch-cpu"), call).status for call in arrived} == {"pass"}


def test_a_function_is_never_written_down():
    with pytest.raises(TypeError, match="not plain data"):
        pack(Call("exp", [Input((3,), lambda draw: 1)]))
    with pytest.raises(ValueError, match="not JSON"):
        unpack(PackedCall(pickle.dumps(Call("exp"))))


@pytest.fixture
def saved(tmp_path):
    return save_call(Call("add", [np.arange(3.0), Input((3,))]), tmp_path)


def an_input(**fields):
    return {"args": [{"input": {"shape": [3], **fields}}, 1.0]}


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        ({"type": "run"}, '"type" is "call"'),
        ({"format": 2}, "upgrade xbackend"),
        ({"op": "addd"}, "unknown op 'addd'; did you mean add"),
        ({"op": None}, '"op" must be text'),
        ({"dtyp": "float32"}, "unknown field 'dtyp'"),
        ({"dtype": "half"}, "'half' is not one of"),
        ({"seed": "1"}, '"seed" must be an integer'),
        ({"declared_as": "add/absent"}, "unknown declaration 'add/absent'"),
        ({"custom": "absent:cases"}, "No module named 'absent'"),
        ({"custom": "os:getcwd"}, "must be an xbackend_suites.Case"),
        ({"op": "softmax", "kwargs": {"dim": 0}}, "'dim'"),
        ({"args": [{"tuple": 3}]}, 'no valid "tuple"'),
        ({"args": [{"tupel": []}]}, "did you mean tuple"),
        ({"args": [{"custom": 0}]}, 'no valid "custom"'),
        ({"args": [{"input": {}}]}, '"shape" is missing'),
        ({"args": [{"array": {"key": "9", "dtype": "float64"}}]}, "array '9' is not in"),
        ({"args": [{"array": {"key": "0", "dtype": "complex64"}}]}, "holds no complex64"),
        (an_input(shape="z"), "unknown axis 'z'"),
        (an_input(values=[1, 2]), "inputs can't be made"),
        (an_input(values={"fill": {"name": "nromal"}}), "did you mean normal"),
        (an_input(values={"fill": {"name": "between"}}), "'low'"),
        (an_input(view={"strides": {"strides": [1, 1]}}), "don't fit the shape"),
        (an_input(shape=[3, 3], view={"strides": {"strides": [1, 1]}}), "overlap"),
    ],
)
def test_a_wrong_field_is_named_with_its_file(saved, change, hint):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(UsageError) as raised:
        load_calls(saved.parent)
    assert saved.name in str(raised.value) and hint in str(raised.value)


@pytest.mark.parametrize(("suffix", "hint"), [(".json", "not JSON"), (".safetensors", "safetensors file")])
def test_a_file_cut_anywhere_is_named(saved, suffix, hint):
    path = saved.with_suffix(suffix)
    whole = path.read_bytes().rstrip(b"\n")
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(UsageError, match=f"{saved.name}.*{hint}"):
            load_calls(saved.parent)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor_reads_the_same(saved, encoding):
    before = exactly(load_calls(saved.parent))
    saved.write_bytes(saved.read_text().replace("\n", "\r\n").encode(encoding))
    saved.with_name(f"._{saved.name}").write_bytes(b"\0\5")
    assert exactly(load_calls(saved.parent)) == before


def test_a_folder_without_calls_says_so(tmp_path):
    for folder, hint in ((tmp_path, "no saved calls"), (tmp_path / "absent", "not a folder")):
        with pytest.raises(UsageError, match=hint):
            load_calls(folder)


def test_cases_pickled_by_the_first_release_still_open_and_pass():
    old = pickle.loads((DATA / "released_cases.pickle").read_bytes())
    assert {type(case) for case in old} == {Case}
    current = {case.id: case for case in cases({case.op for case in old}, profile="full")}
    for case in old:
        check(xb.get_backend("torch-cpu"), case)
    assert [arrays(case) for case in old[2:]] == [arrays(current[case.id]) for case in old[2:]]


def test_every_case_pickles():
    quick = cases()
    assert all(case.spec for case in quick)  # as after a check
    assert [case.id for case in pickle.loads(pickle.dumps(quick))] == [case.id for case in quick]


def test_a_shrunk_call_that_no_longer_names_an_axis_loads(tmp_path):
    save_call(Call("exp", [np.ones(2)], sizes={"g": 2, "n": 3}), tmp_path)
    assert [call.sizes for call in load_calls(tmp_path)] == [{"n": 3}]
