"""The Metal kernels of torch's and MLX's macOS wheels, run on an x86 CPU. docs/apple.md has the method."""
