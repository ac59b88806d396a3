"""torch's calls as the library's ops, taken by torch's modes. Nothing is patched.

A dispatch mode sees the ATen kernels, however they were reached: through a name bound earlier, from
inside another function, or from a backward pass. For a handler, layers that torch hands to a different fused
kernel on each device are taken a level higher, by a function mode, where each has one spelling.
"""

from .observing import observing
from .torch_modes import intercepting

__all__ = ["intercepting", "observing"]
