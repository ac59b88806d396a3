"""torch's calls as the library's ops, taken by two of torch's modes. Nothing is patched.

A dispatch mode sees the ATen kernels, however they were reached: through a name bound earlier, from
inside another function, or from a backward pass. Layers that torch hands to a different fused kernel
on each device are taken a level higher, by a function mode, where each has one spelling.
"""

from .torch_modes import intercepting

__all__ = ["intercepting"]
