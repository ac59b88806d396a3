"""Bad matrices: the same error on every backend, or NaN under compilation."""

import numpy as np
import pytest
from linalg_helpers import assert_close, definite, native_gradient

import xbackend as xb

CALLS = {
    **{
        name: lambda b, x, name=name: getattr(b, name)(x)
        for name in ["qr", "svd", "svdvals", "eigh", "eigvalsh", "cholesky", "inv", "pinv", "det", "slogdet"]
    },
    "solve": lambda b, x: b.solve(x, b.ones((x.shape[-1],))),
    "solve_triangular": lambda b, x: b.solve_triangular(x, b.ones((x.shape[-1], 2))),
    "matrix_power": lambda b, x: b.matrix_power(x, -2),
    "matrix_norm": lambda b, x: b.matrix_norm(x, ord="nuc"),
}
NEED_AN_INVERSE = ["inv", "solve", "solve_triangular", "matrix_power"]


def beside_a_good_one(bad):
    return np.stack([definite(len(bad), len(bad)), bad]).astype("float32")


def with_entry(value, size):
    a = definite(size, size)
    a[-1, 0] = value
    return a


@pytest.mark.parametrize("name", CALLS)
def test_nan_and_inf_are_refused(b, name):
    for value, size, dtype in [(np.inf, 3, "float32"), (np.nan, 40, "bfloat16"), (-np.inf, 40, "complex64")]:
        with pytest.raises(xb.LinAlgError, match=rf"{name}\(.*the matrix at \(1,\) is not finite"):
            CALLS[name](b, b.asarray(beside_a_good_one(with_entry(value, size)), dtype))


def test_a_sum_that_overflows_is_no_reason_to_refuse(b):
    assert_close(b, b.svdvals(b.asarray(np.eye(4) * 1e38, "float32")), [1e38] * 4)


@pytest.mark.parametrize("dtype", ["float32", "float16", "complex64"])
@pytest.mark.parametrize("name", NEED_AN_INVERSE)
def test_singular_matrices_are_refused(b, name, dtype):
    x = b.asarray(beside_a_good_one([[1, 0], [2, 0]]), dtype)
    with pytest.raises(xb.LinAlgError, match=name):
        CALLS[name](b, x)


def test_many_singular_inverses_hang_nothing(b):
    # MLX's own inverse stops answering after some 60 failures.
    for _ in range(200):
        with pytest.raises(xb.LinAlgError):
            b.inv(b.ones((3, 3)))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("bad", [[[1, 2], [2, 1]], [[1, 1], [1, 1]], [[-1, 0], [0, 1]]])
def test_cholesky_needs_a_positive_definite_matrix(b, bad, dtype):
    x = b.asarray(beside_a_good_one(bad), dtype)
    with pytest.raises(xb.LinAlgError, match="cholesky"):
        b.cholesky(x)
    with pytest.raises(xb.LinAlgError, match="cholesky"):
        native_gradient(b, lambda x: b.sum(b.abs(b.cholesky(x))), x)


def test_nan_on_the_right_side_is_only_a_value(b):
    solution = b.to_numpy(b.solve(b.eye(2), b.asarray([[np.nan, 1.0], [0.0, 2.0]], "float32")))
    assert np.isnan(solution[0, 0]) and solution[:, 1].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.qr(b.ones((3,))), "needs a matrix"),
        (lambda b: b.qr(b.eye(2), mode="r"), "mode must be"),
        (lambda b: b.det(b.ones((2, 3))), "square"),
        (lambda b: b.solve(b.eye(2), b.ones((3,))), "2 rows"),
        (lambda b: b.solve(b.ones((2, 1, 1)), b.ones((3, 1, 1))), "broadcast"),
        (lambda b: b.pinv(b.eye(2), rtol=-1), "negative"),
        (lambda b: b.matrix_rank(b.eye(2), rtol=b.ones((3,))), "rtol"),
        (lambda b: b.matrix_norm(b.eye(2), ord=3), "ord must be"),
        (lambda b: b.vector_norm(b.eye(2), ord=np.nan), "ord must be"),
        (lambda b: b.cross(b.ones((2,)), b.ones((2,))), "length 3"),
        (lambda b: b.outer(b.eye(2), b.ones((2,))), "two vectors"),
    ],
)
def test_bad_shapes_and_arguments(b, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(b)


@pytest.fixture
def compiled(b):
    if b.framework == "torch":
        torch = pytest.importorskip("torch")
        torch.compiler.reset()
        yield lambda fn: torch.compile(fn, fullgraph=True, backend="aot_eager")
        return
    mx = pytest.importorskip("mlx.core")
    mx.enable_compile()
    yield mx.compile
    mx.disable_compile()


compilers = pytest.mark.parametrize("b", ["torch-cpu", "mlx-cpu"], indirect=True)


# One op for each kind of check: compiling takes seconds.
@pytest.mark.parametrize("name", ["svd", "cholesky", "solve", "solve_triangular"])
@compilers
def test_under_compilation_only_the_bad_matrix_gives_nan(b, compiled, name):
    fn = compiled(lambda x: xb.tree_leaves(CALLS[name](b, x)))
    singular = [np.zeros((3, 3))] * (name in [*NEED_AN_INVERSE, "cholesky"])
    for bad in [with_entry(np.inf, 3), *singular]:
        a = beside_a_good_one(bad)
        for got, good in zip(fn(b.asarray(a)), xb.tree_leaves(CALLS[name](b, b.asarray(a[0]))), strict=True):
            assert_close(b, b.to_numpy(got)[:1], b.to_numpy(good)[None])
            assert np.isnan(b.to_numpy(got)[1]).all()


@pytest.mark.parametrize("name", ["svd", "solve"])
@compilers
def test_gradients_under_compilation(b, compiled, name):
    a = definite(2, 3, 3, dtype="float32")

    def loss(x):
        return b.sum(b.sin(b.square(xb.tree_leaves(CALLS[name](b, x))[0])))

    if b.framework == "mlx":
        got = compiled(lambda x: native_gradient(b, loss, x))(b.asarray(a))
    else:
        got = native_gradient(b, compiled(loss), b.asarray(a))
    assert_close(b, got, b.to_numpy(native_gradient(b, loss, b.asarray(a))))
