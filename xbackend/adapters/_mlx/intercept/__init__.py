"""MLX's calls as the library's ops, taken by patching `mlx.core`."""

from .patches import intercepting

__all__ = ["intercepting"]
