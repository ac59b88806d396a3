import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from library_helpers import DTYPES, any_bits, numpy_dtype, others, snapshot

import xbackend as xb

FORMAT_1 = Path(__file__).parent / "data" / "format1.safetensors"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


def test_every_dtype_keeps_its_bits_on_every_backend(b, path):
    for reader in (b, *others(b)):
        dtypes = [dtype for dtype in DTYPES if dtype in b.dtypes and dtype in reader.dtypes]
        arrays = {dtype: [any_bits(shape, dtype) for shape in [(), (0, 2), (40, 3)]] for dtype in dtypes}
        b.save(path, xb.tree_map(b.asarray, arrays))
        assert snapshot(reader, reader.load(path)) == snapshot(b, arrays)


def test_every_kind_of_nest(b, path):
    x = b.matrix_transpose(b.reshape(b.arange(6), (2, 3)))
    for nest in [
        x,
        None,
        {},
        ([], (), [(x, x)]),
        {"a.b": x, "a": {"b": b.ones(1)}, "": x, "__metadata__": x, "tensor": "text", "é/\n": None},
        {2: x, "2": b.ones(1), 1: [True, 2**70, 0.1, -math.inf, 1 + 2j]},
    ]:
        b.save(str(path), nest)
        assert repr(snapshot(b, b.load(path))) == repr(snapshot(b, nest))


def test_a_checkpoint_of_format_1_always_opens(b):
    weight = np.array([[1.5, -2.0], [0.25, 3.0]])
    expected = {
        "params": {"w": weight.astype(numpy_dtype("bfloat16")), "frozen": None},
        "state": {"step": 7, "exp_avg": {"w": weight.astype("float32"), "frozen": None}},
        "extra": [(np.array([1 + 2j], "complex64"), np.array(True)), {3: 0.5}, 1j, "note"],
    }
    assert snapshot(b, b.load(FORMAT_1)) == snapshot(b, expected)


def test_plain_safetensors_files_both_ways(b, path):
    safetensors.torch.save_file({"layer.w": torch.ones(2, dtype=torch.bfloat16)}, path)
    loaded = b.load(path)
    assert snapshot(b, loaded) == snapshot(b, {"layer.w": np.ones(2, numpy_dtype("bfloat16"))})
    b.save(path, {"layer": {"w": loaded["layer.w"]}})
    assert safetensors.torch.load_file(path)["layer.w"].tolist() == [1, 1]


def test_loaded_tensors_outlive_their_file(b, path):
    b.save(path, b.ones(4096))
    loaded = b.load(path)
    path.write_bytes(b"")
    assert b.to_numpy(loaded).sum() == 4096


def test_a_file_cut_anywhere_is_refused(b, path):
    whole = FORMAT_1.read_bytes()
    for length in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"saved\.safetensors is cut short"):
            b.load(path)


def test_foreign_files_are_refused(b, path):
    torch.save({"w": torch.ones(2)}, path)
    with pytest.raises(ValueError, match="not a safetensors file"):
        b.load(path)
    path.unlink()
    for missing in (path, path.parent):
        with pytest.raises(FileNotFoundError, match="there is no file"):
            b.load(missing)


def test_a_dtype_that_no_backend_has_is_named(b, path):
    safetensors.torch.save_file({"w": torch.zeros(2, dtype=torch.float8_e4m3fn)}, path)
    with pytest.raises(xb.Unsupported, match="'w' as F8_E4M3"):
        b.load(path)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (json.dumps({"format": 2, "nest": None}), "needs a newer xbackend"),
        ("{", "damaged"),
        (json.dumps({"format": 1, "nest": {"tensor": "absent"}}), "damaged"),
        (json.dumps({"format": 1, "nest": {"complex tensor": "w"}}), "damaged"),
        (json.dumps({"format": 1, "nest": {"set": []}}), "damaged"),
    ],
)
def test_a_bad_layout_is_refused(b, path, layout, message):
    safetensors.numpy.save_file({"w": np.ones(4, "float32")}, path, metadata={"xbackend": layout})
    with pytest.raises(ValueError, match=message):
        b.load(path)


def test_a_failed_save_leaves_the_older_file_and_nothing_else(b, path, monkeypatch):
    b.save(path, 1)
    with pytest.raises(TypeError, match=r"save: layer\.w must be a"):
        b.save(path, {"layer": {"w": others(b)[0].ones(1)}})
    with pytest.raises(TypeError, match="key"):
        b.save(path, {(1, 2): b.ones(1)})

    def disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        b.save(path, b.ones(1))
    assert b.load(path) == 1
    assert list(path.parent.iterdir()) == [path]


def test_a_tensor_of_a_dtype_that_no_backend_has_is_not_saved(path):
    with pytest.raises(TypeError, match="w is float8_e4m3fn"):
        xb.get_backend("torch-cpu").save(path, {"w": torch.zeros(2, dtype=torch.float8_e4m3fn)})


def test_each_tensor_starts_at_a_multiple_of_its_width(b, path):
    b.save(path, [b.ones(3, dtype=dtype) for dtype in ("bool", "float16", "complex64", "int64")])
    content = path.read_bytes()
    length = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length])
    starts = [8 + length + header[name]["data_offsets"][0] for name in "123"]
    assert [start % width for start, width in zip(starts, (2, 4, 8), strict=True)] == [0, 0, 0]
