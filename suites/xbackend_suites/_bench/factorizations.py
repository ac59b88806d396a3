"""The inputs of `bench linalg`, and checks cheap enough for 4096 × 4096: none forms a product of matrices."""

from collections.abc import Callable

import numpy as np
import scipy.fft

from .in_worker import WrongResult

Shape = tuple[int, ...]
Check = Callable[[list[np.ndarray]], None]

# In units of n × eps. LAPACK's tests allow 30; their drivers stay far under 1 at these sizes.
BOUND = 8
_VECTORS = 4


def make_problem(op: str, shape: Shape) -> tuple[np.ndarray, Check]:
    """A float32 input, the same on every backend, and the check of the op's outputs for it."""
    rng = np.random.default_rng(shape)
    if op in ("eigvalsh", "svdvals"):
        return _with_known_values(op, shape, rng)
    a = rng.standard_normal(shape, dtype=np.float32)
    if op == "eigh":
        a = (a + _transpose(a)) / 2
    check = {"qr": _check_qr, "svd": _check_svd, "eigh": _check_eigh}[op]
    return a, lambda outputs: check(a, outputs)


def _transpose(a: np.ndarray) -> np.ndarray:
    return a.swapaxes(-1, -2)


def _with_known_values(op: str, shape: Shape, rng: np.random.Generator) -> tuple[np.ndarray, Check]:
    """Values alone have no residual. So they are chosen first, and hidden by fast orthogonal transforms."""
    size = shape[-1]
    values = np.sort(rng.uniform(-1 if op == "eigvalsh" else 0.01, 1, shape[:-1]))
    a = values[..., None] * np.eye(size)
    for _ in range(2):
        signs = rng.choice((-1.0, 1.0), (2, size))
        right = signs[0] if op == "eigvalsh" else signs[1]
        a = scipy.fft.dctn(a * signs[0][:, None] * right, axes=(-2, -1), norm="ortho", overwrite_x=True)
    if op == "eigvalsh":
        a = (a + _transpose(a)) / 2
    expected = values if op == "eigvalsh" else values[..., ::-1]

    def check(outputs: list[np.ndarray]) -> None:
        (found,) = _require_shapes(outputs, [expected.shape])
        _require_small("the values' error", np.abs(found - expected), size)

    return a.astype(np.float32), check


def _require_shapes(outputs: list[np.ndarray], shapes: list[Shape]) -> list[np.ndarray]:
    found = [(output.shape, str(output.dtype)) for output in outputs]
    if found != [(shape, "float32") for shape in shapes]:
        raise WrongResult(f"expected float32 outputs of shapes {shapes}, got {found}")
    return outputs


def _require_small(what: str, errors: np.ndarray, size: int) -> None:
    worst, allowed = float(errors.max()), BOUND * size * float(np.finfo(np.float32).eps)
    if not worst <= allowed:  # NaN fails too.
        raise WrongResult(f"{what} is {worst:.2g}, and at most {allowed:.2g} is right")


def _require_product(what: str, a: np.ndarray | None, *factors: np.ndarray) -> None:
    """Compare the factors' product with `a` (None: the identity) on random vectors, in every matrix."""
    vectors = np.random.default_rng(0).standard_normal((factors[-1].shape[-1], _VECTORS))
    expected, found = vectors if a is None else a @ vectors, vectors
    for factor in reversed(factors):
        found = factor @ found
    errors = np.linalg.norm(found - expected, axis=(-2, -1)) / np.linalg.norm(expected, axis=(-2, -1))
    _require_small(what, errors, max(max(factor.shape[-2:]) for factor in factors))


def _require(condition: np.bool_, problem: str) -> None:
    if not condition:
        raise WrongResult(problem)


def _check_qr(a: np.ndarray, outputs: list[np.ndarray]) -> None:
    *batch, rows, columns = a.shape
    rank = min(rows, columns)
    q, r = _require_shapes(outputs, [(*batch, rows, rank), (*batch, rank, columns)])
    _require_product("the residual of QR", a, q, r)
    _require_product("Q's distance from orthogonal", None, _transpose(q), q)
    _require(np.all(np.tril(r, -1) == 0), "R is not upper triangular")


def _check_svd(a: np.ndarray, outputs: list[np.ndarray]) -> None:
    *batch, rows, columns = a.shape
    rank = min(rows, columns)
    u, s, vh = _require_shapes(outputs, [(*batch, rows, rank), (*batch, rank), (*batch, rank, columns)])
    _require_product("the residual of USVᵀ", a, u * s[..., None, :], vh)
    _require_product("U's distance from orthogonal", None, _transpose(u), u)
    _require_product("V's distance from orthogonal", None, vh, _transpose(vh))
    _require(np.all(s >= 0) & np.all(np.diff(s) <= 0), "the singular values don't descend to 0")


def _check_eigh(a: np.ndarray, outputs: list[np.ndarray]) -> None:
    values, vectors = _require_shapes(outputs, [a.shape[:-1], a.shape])
    _require_product("the residual of VΛVᵀ", a, vectors * values[..., None, :], _transpose(vectors))
    _require_product("V's distance from orthogonal", None, _transpose(vectors), vectors)
    _require(np.all(np.diff(values) >= 0), "the eigenvalues don't ascend")
