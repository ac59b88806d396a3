"""`set_batch_invariant_mode` on all three frameworks: products, nesting, threads and imports."""

import importlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xbackend as xb

MODULES = {"torch": "torch", "mlx": "mlx.core", "paddle": "paddle"}


def native_bmm(b, x, y):
    return getattr(
        importlib.import_module(MODULES[b.framework]), "matmul" if b.framework == "mlx" else "bmm"
    )(x, y)


def is_intercepted(b):
    """Only the mode refuses integers in these words."""
    x = b.asarray(np.ones((1, 2, 2), np.int32))
    try:
        native_bmm(b, x, x)
    except Exception as error:
        return "Unsupported dtype" in str(error)
    return False


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("shape", [(32, 64, 128, 64), (16, 33, 97, 51), (2, 128, 256, 128)], ids=str)
def test_bmm_is_right_and_invariant(b, dtype, shape):
    count, m, k, n = shape
    x, y = b.normal((count, m, k), seed=0, dtype=dtype), b.normal((count, k, n), seed=1, dtype=dtype)
    identity = b.asarray(np.stack([np.eye(k)] * 2), dtype=dtype)
    with xb.set_batch_invariant_mode(True):
        whole, last = native_bmm(b, x, y), native_bmm(b, x[-1:], y[-1:])
        row, same = x[:, 5:6] @ y, native_bmm(b, x[:2], identity)
        nothing = native_bmm(b, x[:2], b.zeros_like(identity))
    whole, left, right = map(b.to_numpy, (whole, x, y))
    assert whole.dtype == left.dtype
    assert b.to_numpy(last).tobytes() == whole[-1:].tobytes()
    assert b.to_numpy(row).tobytes() == whole[:, 5:6].tobytes()
    assert b.to_numpy(same).tobytes() == left[:2].tobytes()
    assert not b.to_numpy(nothing).any()
    exact = left.astype(np.float64) @ right.astype(np.float64)
    assert np.linalg.norm(whole.astype(np.float64) - exact) < 4 * b.finfo(dtype).eps * np.linalg.norm(exact)


def test_integers_are_refused(b):
    x = b.asarray(np.ones((2, 3, 3), np.int32))
    with xb.set_batch_invariant_mode(True):
        for product in (lambda: native_bmm(b, x, x), lambda: x @ x):
            with pytest.raises(ValueError, match="Unsupported dtype"):
                product()


def test_blocks_nest_and_survive_exceptions(b):
    seen = [is_intercepted(b)]
    with xb.set_batch_invariant_mode(True):
        with pytest.raises(KeyError), xb.set_batch_invariant_mode(False):
            seen.append(is_intercepted(b))
            with xb.set_batch_invariant_mode(True), xb.set_batch_invariant_mode(True):
                seen.append(is_intercepted(b))
            seen.append(is_intercepted(b))
            raise KeyError
        seen += [is_intercepted(b), is_intercepted(b)]  # the first one's error leaves the mode on
    with pytest.raises(KeyError), xb.set_batch_invariant_mode(True):
        raise KeyError
    assert [*seen, is_intercepted(b)] == [False, False, True, False, True, True, False]


def test_native_bits_and_attributes_come_back(b):
    module = importlib.import_module(MODULES[b.framework])
    x, y = b.normal((1, 1, 512), seed=0), b.normal((1, 512, 64), seed=1)
    owners = [
        module,
        type(x),
        *(getattr(module, name) for name in ("_C_ops", "fast") if hasattr(module, name)),
    ]
    native = b.to_numpy(native_bmm(b, x, y)).tobytes()
    attributes, finders = [dict(vars(owner)) for owner in owners], list(sys.meta_path)
    with xb.set_batch_invariant_mode(True):
        native_bmm(b, x, y)
        with xb.set_batch_invariant_mode(False):
            assert b.to_numpy(native_bmm(b, x, y)).tobytes() == native
    assert b.to_numpy(native_bmm(b, x, y)).tobytes() == native
    for owner, before in zip(owners, attributes, strict=True):
        assert [name for name, value in before.items() if vars(owner)[name] is not value] == []
    assert not [finder for finder in sys.meta_path if finder not in finders and "xbackend" in repr(finder)]


def test_a_block_belongs_to_its_thread(b):
    def in_a_block():
        with xb.set_batch_invariant_mode(True):
            return is_intercepted(b)

    with ThreadPoolExecutor(1) as other, xb.set_batch_invariant_mode(True):
        assert not other.submit(is_intercepted, b).result()
        assert other.submit(in_a_block).result()
        assert is_intercepted(b)


@pytest.mark.parametrize("mode", ["invariant", "reproducible"])
def test_the_modes_backends_keep_their_bits_in_a_block(b, mode):
    b = xb.get_backend(f"{b.name}+{mode}")
    params = {"x": b.normal((1, 2, 5, 24), seed=0), "w": b.normal((24, 24), seed=1)}

    def loss(p):
        hidden = b.gelu(b.linear(b.layer_norm(p["x"]), p["w"]))
        return b.sum(b.tanh(b.attention(hidden, hidden, hidden, causal=True)))

    def bits():
        return [b.to_numpy(leaf).tobytes() for leaf in xb.tree_leaves(b.backward(loss, params))]

    with xb.set_batch_invariant_mode(True):
        inside = bits()
    assert inside == bits()


def test_only_a_bool_is_taken():
    with pytest.raises(TypeError, match="True or False"), xb.set_batch_invariant_mode("off"):
        pass


LATE_IMPORT = """
import importlib, sys, xbackend as xb

def is_intercepted():
    x = framework.ones((2, 2), dtype=framework.int32)
    try:
        x @ x
    except Exception as error:
        return "Unsupported dtype" in str(error)
    return False

with xb.set_batch_invariant_mode(True):
    assert not {"torch", "mlx", "paddle"} & set(sys.modules)
    with xb.set_batch_invariant_mode(False):
        framework = importlib.import_module(sys.argv[1])
        assert not is_intercepted()
    assert is_intercepted()
assert not is_intercepted()
assert "xbackend" not in repr((framework.__loader__, framework.__spec__.loader))
"""


@pytest.mark.parametrize("module", MODULES.values())
def test_a_framework_imported_inside_a_block(module):
    done = subprocess.run(
        [sys.executable, "-c", LATE_IMPORT, module], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
