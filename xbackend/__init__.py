"""One tensor interface for PyTorch, MLX and Paddle, with the same, right answer on each."""

from . import _released_paths, repairs  # noqa: F401
from ._algorithms.optimizers import SGD, Adam, AdamW, Muon
from ._backend import OPS, Backend
from ._core.errors import BackendUnavailable, LinAlgError, Unsupported
from ._core.nests import tree_leaves, tree_map
from ._intercept.blocks import observe, set_batch_invariant_mode
from ._intercept.observed import ObservedCall
from ._registry import available_backends, backend_of, get_backend

__version__ = "0.1.0"
__all__ = [
    "OPS",
    "SGD",
    "Adam",
    "AdamW",
    "Backend",
    "BackendUnavailable",
    "LinAlgError",
    "Muon",
    "ObservedCall",
    "Unsupported",
    "available_backends",
    "backend_of",
    "get_backend",
    "observe",
    "repairs",
    "set_batch_invariant_mode",
    "tree_leaves",
    "tree_map",
]
