"""Which kernels a call runs, and how long they take, by each framework's own means."""

import io
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import xbackend as xb
from xbackend._core.nests import tree_leaves

Call = Callable[[], Any]
_TIMED_CALLS = 3
# On a CPU, a call shorter than this is a view or works on a few numbers.
_LEAST_SECONDS = 10e-6
# MLX's primitives that make no pass over the data.
_VIEWS = {
    "Broadcast",
    "CustomTransforms",
    "ExpandDims",
    "Reshape",
    "Squeeze",
    "StopGradient",
    "Transpose",
    "View",
}


class Profile(NamedTuple):
    """By kernel, how often it ran and its share of the call's time. MLX has no profiler, and so no shares."""

    counts: Counter[str]
    shares: dict[str, float]

    def in_words(self, most: int = 3) -> str:
        if not (self.shares or self.counts):
            return "no kernel: only Python, NumPy and views"
        if not self.shares:
            return ", ".join(f"{count} {name}" for name, count in self.counts.most_common(most))
        parts = {**self.shares, "outside the kernels": 1 - sum(self.shares.values())}
        ranked = sorted(parts, key=parts.__getitem__, reverse=True)[:most]
        return ", ".join(f"{name} {parts[name]:.0%}" for name in ranked if parts[name] >= 0.05)


def _torch_kernels(b: xb.Backend, call: Call) -> Iterator[tuple[str, float]]:
    from torch.profiler import ProfilerActivity, profile

    on_cpu = b.device == "cpu"
    with profile(activities=[ProfilerActivity.CPU] + [ProfilerActivity.CUDA] * (not on_cpu)) as profiler:
        b.synchronize(call())
    for event in profiler.events():
        # The profiler's own entry repeats the kernels of the op that it interrupted.
        if event.name == "Activity Buffer Request":
            continue
        if not on_cpu:
            yield from ((event.name.removeprefix("aten::"), k.duration / 1e6) for k in event.kernels)
        elif event.name.startswith("aten::"):
            yield event.name.removeprefix("aten::"), event.self_cpu_time_total / 1e6


def _paddle_kernels(b: xb.Backend, call: Call) -> Iterator[tuple[str, float]]:
    from paddle.profiler import Profiler, ProfilerTarget

    with Profiler(targets=[ProfilerTarget.CPU], on_trace_ready=lambda _: None) as profiler:
        call()
    waiting = list(profiler.profiler_result.get_data().values())
    while waiting:
        node = waiting.pop()
        if node.name.endswith(" kernel launch"):
            yield node.name.split()[0], (node.end_ns - node.start_ns) / 1e9
        else:
            waiting += node.children_node


def _mlx_primitives(b: xb.Backend, call: Call) -> Counter[str]:
    """Those of the graph, so not what a check has already computed."""
    import mlx.core as mx

    graph = io.StringIO()
    mx.export_to_dot(graph, *filter(b.is_tensor, tree_leaves(call())))
    names = re.findall(r'label ="(Compiled|\w+)', graph.getvalue())
    return Counter(name for name in names if name not in _VIEWS)


def _seconds(b: xb.Backend, call: Call) -> float:
    start = time.perf_counter()
    b.synchronize(call())
    return time.perf_counter() - start


def profile_of(b: xb.Backend, call: Call) -> Profile:
    if b.framework == "mlx":
        return Profile(_mlx_primitives(b, call), {})
    whole = min(_seconds(b, call) for _ in range(_TIMED_CALLS))
    kernels_of = _torch_kernels if b.framework == "torch" else _paddle_kernels
    runs = [list(kernels_of(b, call)) for _ in range(2)]
    kernels = min(runs, key=lambda run: sum(seconds for _, seconds in run))
    whole, shares = max(whole, sum(seconds for _, seconds in kernels)), dict[str, float]()
    for name, seconds in kernels:
        shares[name] = shares.get(name, 0) + seconds / whole
    least = _LEAST_SECONDS if b.device == "cpu" else 0
    return Profile(Counter(name for name, seconds in kernels if seconds >= least), shares)
