"""`b.array_api`: the array API standard 2024.12, as a thin layer over a backend."""

from .namespace import namespace

__all__ = ["namespace"]
