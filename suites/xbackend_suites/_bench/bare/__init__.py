"""What `bench overhead` compares the library with: each framework used directly, in its ordinary way.

Each module has `bare_op`, `timed_call` and `training_step`, and is imported only in that framework's worker.
"""

FRAMEWORKS = ("torch", "mlx", "paddle")
