"""What the linear algebra gives, beyond the suite's cases: hard matrices, and the composed defaults."""

import numpy as np
import pytest
from linalg_helpers import adjoint, assert_close, definite, random

from xbackend._core.op import DECLARED

DTYPES = ["float32", "float64", "complex64"]
HARD = {
    "tall": lambda dtype: random(2, 7, 3, dtype=dtype),
    "wide": lambda dtype: random(2, 3, 7, dtype=dtype),
    "ones": lambda dtype: np.ones((9, 9), dtype),
    "zero": lambda dtype: np.zeros((4, 3), dtype),
    "identity": lambda dtype: np.eye(5, dtype=dtype),
    "graded": lambda dtype: (random(6, 6, dtype=dtype) * np.geomspace(1, 1e-12, 6)).astype(dtype),
    "huge": lambda dtype: random(5, 4, dtype=dtype) * 1e25,
    "tiny": lambda dtype: random(5, 4, dtype=dtype) * 1e-25,
}


@pytest.fixture(params=["adapter", "composed"])
def way(b, request):
    """An op by its name: as the adapter runs it, or as its composed default."""
    if request.param == "adapter":
        return lambda name: getattr(b, name)
    return lambda name: DECLARED[name].method.__get__(b)


def assert_orthonormal(b, columns):
    assert_close(
        b, adjoint(columns) @ columns, np.zeros((*columns.shape[:-2], 1, 1)) + np.eye(columns.shape[-1])
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", HARD)
def test_qr_and_svd_of_hard_matrices(b, way, kind, dtype):
    a = HARD[kind](dtype)
    (rows, columns), rank = a.shape[-2:], min(a.shape[-2:])
    for full in (False, True):
        q, r = map(b.to_numpy, way("qr")(b.asarray(a), mode="complete" if full else "reduced"))
        assert q.shape[-1] == (rows if full else rank) and not np.tril(r, -1).any()
        assert_close(b, q @ r, a)
        assert_orthonormal(b, q)

        u, s, vh = map(b.to_numpy, way("svd")(b.asarray(a), full_matrices=full))
        assert (u.shape[-1], vh.shape[-2]) == ((rows, columns) if full else (rank, rank))
        assert (s >= 0).all() and (np.diff(s) <= 0).all()
        assert_close(b, (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :], a)
        assert_orthonormal(b, u)
        assert_orthonormal(b, adjoint(vh))


@pytest.mark.parametrize("dtype", DTYPES)
def test_solvers_agree_with_numpy(b, way, dtype):
    a, right = random(2, 5, 5, dtype=dtype), random(2, 5, 3, dtype=dtype)
    a[:, 0, 0] = 0
    x, y, spd = b.asarray(a), b.asarray(right), definite(2, 5, 5, dtype=dtype)
    assert_close(b, way("solve")(x, y), np.linalg.solve(a, right))
    assert_close(b, way("inv")(x), np.linalg.inv(a))
    assert_close(b, way("det")(x), np.linalg.det(a))
    assert_close(b, way("matrix_power")(x, 5), np.linalg.matrix_power(a, 5))
    assert_close(b, way("cholesky")(b.asarray(spd)), np.linalg.cholesky(spd))
    for got, expected in zip(way("slogdet")(x), np.linalg.slogdet(a), strict=True):
        assert_close(b, got, expected)
    for upper, part in ((True, np.triu), (False, np.tril)):
        assert_close(b, way("solve_triangular")(b.asarray(spd), y, upper), np.linalg.solve(part(spd), right))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_singular_matrix_has_a_determinant_and_a_pseudo_inverse(b, dtype):
    x = b.asarray([[1, 2], [2, 4]], dtype)
    assert b.to_numpy(b.det(x)) == 0
    assert [b.to_numpy(part) for part in b.slogdet(x)] == [0, -np.inf]
    assert b.to_numpy(b.matrix_rank(x)) == 1
    assert_close(b, b.pinv(x), [[0.04, 0.08], [0.08, 0.16]])


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_other_triangle_is_not_read(b, dtype):
    a, right = definite(4, 4, dtype=dtype), random(4, dtype=dtype)
    x = b.asarray(np.where(np.tri(4, dtype=bool), a, np.nan))
    assert_close(b, b.eigh(x).eigenvalues, np.linalg.eigvalsh(a))
    assert_close(b, b.eigvalsh(x), np.linalg.eigvalsh(a))
    assert_close(b, b.cholesky(x, upper=True), adjoint(np.linalg.cholesky(a)))
    assert_close(b, b.solve_triangular(x, b.asarray(right)), np.linalg.solve(np.tril(a), right))


@pytest.mark.parametrize("scale", [1e25, 1e-25])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_norms_survive_powers_that_overflow(b, dtype, scale):
    a = random(3, 4, dtype=dtype) * scale
    wide = a.astype("complex128")
    for order in (2, 3, -2):
        assert_close(b, b.vector_norm(b.asarray(a), axis=1, ord=order), np.linalg.norm(wide, order, 1))
    assert_close(b, b.matrix_norm(b.asarray(a)), np.linalg.norm(wide))


def test_a_reduced_svd_forms_no_square_of_the_long_side(b):
    a = random(200_000, 2, dtype="float32")
    for matrix in (a, a.T):
        assert_close(
            b, b.svd(b.asarray(matrix), full_matrices=False).S, np.linalg.svd(a, compute_uv=False), 2000
        )


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0), (2, 3, 0), (0, 3)])
def test_empty_matrices(b, shape):
    a = np.zeros(shape, "float32")
    square = ["eigh", "eigvalsh", "cholesky", "inv", "det", "slogdet"] * (shape[-1] == shape[-2])
    for name in ["qr", "svd", "pinv", *square]:
        got, expected = getattr(b, name)(b.asarray(a)), getattr(np.linalg, name)(a)
        for part, value in zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]:
            assert_close(b, part, value)
    assert_close(b, b.matrix_norm(b.asarray(a), ord=2), np.zeros(shape[:-2]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_are_rounded_once(b, dtype):
    x = b.asarray(definite(2, 4, 4), dtype)
    for fn in (b.inv, b.cholesky, b.svdvals, b.eigvalsh, b.det, b.pinv, lambda x: b.matrix_power(x, -2)):
        expected = b.astype(fn(b.astype(x, "float32")), dtype)
        np.testing.assert_array_equal(b.to_numpy(fn(x)), b.to_numpy(expected), strict=True)


def test_the_namespace_follows_a_replaced_op(b):
    calls = []
    twin = b.with_ops(qr=lambda x, mode="reduced": calls.append(mode) or b.qr(x, mode=mode))
    twin.linalg.qr(b.eye(2), mode="complete")
    assert calls == ["complete"]
    assert b.linalg.matmul is b.matmul
