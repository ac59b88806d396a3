"""How a script imports each framework, and moves arrays in and out of it.

The adapters do that through bit casts and extra copies, which would only distract from the fault.
"""

from collections.abc import Callable
from typing import NamedTuple


class Dialect(NamedTuple):
    imports: dict[str, str]
    """Each module that a script may use, and the name that it gets."""
    tensor: Callable[[str, str, str], str]
    """From the source of a NumPy array, the tensor's dtype, and the device."""
    array: Callable[[str, str], str]
    """From the source of a tensor and its dtype. bfloat16 comes out as float32."""
    evaluate: str = ""
    """What must come before that: on a lazy tensor, np.array can swallow an error."""
    choose_device: str = ""
    """The first statement, where a tensor doesn't say on which device it is computed."""
    compiler: str = ""


def _torch_tensor(array: str, dtype: str, device: str) -> str:
    options = ", dtype=torch.bfloat16" * (dtype == "bfloat16") + f", device={device!r}" * (device != "cpu")
    return f"torch.tensor({array}{options})"


def _mlx_tensor(array: str, dtype: str, device: str) -> str:
    if dtype == "bfloat16":
        return f"mx.array({array}).astype(mx.bfloat16)"
    return f"mx.array({array}{', mx.float64' * (dtype == 'float64')})"


def _mlx_array(tensor: str, dtype: str) -> str:
    return f"np.array({tensor}{'.astype(mx.float32)' * (dtype == 'bfloat16')})"


def _paddle_tensor(array: str, dtype: str, device: str) -> str:
    return f"paddle.to_tensor({array}, place={device!r})" + ".astype('bfloat16')" * (dtype == "bfloat16")


def _paddle_array(tensor: str, dtype: str) -> str:
    return tensor + ".astype('float32')" * (dtype == "bfloat16") + ".numpy()"


DIALECTS = {
    "torch": Dialect(
        {"torch.nn.functional": "F", "torch": "torch"},
        _torch_tensor,
        lambda tensor, dtype: f"{tensor}{'.float()' * (dtype == 'bfloat16')}.numpy(force=True)",
        compiler="torch.compile",
    ),
    "mlx": Dialect(
        {"mlx.core": "mx", "mlx.nn": "nn", "mlx.optimizers": "optim"},
        _mlx_tensor,
        _mlx_array,
        "mx.eval({})",
        "mx.set_default_device(mx.{})",
        "mlx.core.compile",
    ),
    "paddle": Dialect({"paddle.nn.functional": "F", "paddle": "paddle"}, _paddle_tensor, _paddle_array),
}
