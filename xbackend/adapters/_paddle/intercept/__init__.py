"""Paddle's calls as the library's ops, taken by patching `paddle._C_ops`, where nearly all of them end."""

from .observing import observing
from .patches import intercepting

__all__ = ["intercepting", "observing"]
