"""MLX's calls as the library's ops, taken by patching `mlx.core`."""

from .observing import observing
from .patches import intercepting

__all__ = ["intercepting", "observing"]
