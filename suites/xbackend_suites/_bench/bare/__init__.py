"""What the benchmarks compare the library with: each framework used directly, in its ordinary way.

A framework's module has `bare_op`, `timed_call` and `training_step`, and its `_llama` module has the model
`Bare`. They are imported only in that framework's worker.
"""

FRAMEWORKS = ("torch", "mlx", "paddle")
