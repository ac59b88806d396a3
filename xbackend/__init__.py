"""One tensor interface for PyTorch, MLX and Paddle, with the same, right answer on each."""

from ._backend import OPS, Backend
from ._errors import BackendUnavailable, LinAlgError, Unsupported
from ._native_mode import set_batch_invariant_mode
from ._nest import tree_leaves, tree_map
from ._optimizers import SGD, Adam, AdamW, Muon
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
    "Unsupported",
    "available_backends",
    "backend_of",
    "get_backend",
    "set_batch_invariant_mode",
    "tree_leaves",
    "tree_map",
]
