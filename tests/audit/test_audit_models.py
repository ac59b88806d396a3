"""The audit on whole models: no false alarm, no changed bit, and planted faults named where they are."""

import contextlib
import gc
import sys
import tracemalloc

import mlx.core as mx
import mlx.nn
import paddle
import pytest
import torch
from small_models import IDS, mlx_port, torch_llama, torch_resnet, torch_whisper
from torch.utils._python_dispatch import TorchDispatchMode

import xbackend as xb
from xbackend_suites import audit

ids = torch.tensor(IDS)


def trained(model, checkpoints=False, autocast=False, foreach=False, **inputs):
    if checkpoints:
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), foreach=foreach)
    with torch.autocast("cpu", torch.bfloat16, autocast):
        loss = model.train()(**inputs).loss
    loss.backward()
    optimizer.step()
    return [loss, *model.parameters(), *model.buffers(), torch.rand(3)]


def llama(dtype, **options):
    model = torch_llama(dtype, num_hidden_layers=2, attention_dropout=options.pop("dropout", 0.0))
    return trained(model, input_ids=ids, labels=ids, **options)


def generation(dtype):
    padding = torch.arange(20) >= torch.tensor([[0], [6]])
    with torch.inference_mode():
        model = torch_llama(dtype, num_hidden_layers=1)
        return [
            model.generate(
                ids, attention_mask=padding.long(), max_new_tokens=4, do_sample=True, pad_token_id=0
            )
        ]


def whisper(dtype):
    return trained(
        torch_whisper(dtype), input_features=torch.randn(2, 8, 24, dtype=dtype), labels=ids[:, :6].clone()
    )


def resnet(dtype):
    model = torch_resnet(dtype)
    return trained(model, pixel_values=torch.randn(4, 3, 16, 16, dtype=dtype), labels=ids[0, :4] % 5)


def fused_encoder(dtype):
    torch.manual_seed(0)
    with torch.no_grad():
        return [torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()(torch.randn(3, 7, 32))]


def mlx_llama(dtype):
    model, tokens = mlx_port(torch_llama(num_hidden_layers=1), dtype, num_hidden_layers=1), mx.array(IDS)
    step = mlx.nn.value_and_grad(model, lambda: mlx.nn.losses.cross_entropy(model(tokens), tokens).mean())
    return xb.tree_leaves(step())


def paddle_mobilenet(dtype):
    paddle.seed(0)
    model = paddle.vision.models.mobilenet_v3_small(scale=0.25, num_classes=10)
    model = paddle.nn.Sequential(
        model.conv, model.blocks[:2], model.avgpool, paddle.nn.Flatten(), paddle.nn.Dropout()
    )
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
    loss = paddle.nn.functional.cross_entropy(
        model(paddle.randn([4, 3, 16, 16])), paddle.to_tensor([1, 2, 3, 4])
    )
    loss.backward()
    optimizer.step()
    return [loss, *model.parameters(), paddle.rand([3])]


PROGRAMS = [
    *[(each, dtype, {}) for each in (llama, whisper, resnet) for dtype in (torch.float32, torch.bfloat16)],
    (llama, torch.float32, {"checkpoints": True, "foreach": True, "dropout": 0.2}),
    (llama, torch.float32, {"autocast": True}),
    (generation, torch.bfloat16, {}),
    (fused_encoder, torch.float32, {}),
    (mlx_llama, mx.float32, {}),
    (mlx_llama, mx.bfloat16, {}),
    (paddle_mobilenet, "float32", {}),
]


@pytest.mark.parametrize(
    ("program", "dtype", "options"), PROGRAMS, ids=lambda x: getattr(x, "__name__", str(x))
)
def test_a_sound_model_has_no_finding_and_keeps_its_bits(program, dtype, options):
    def bits(results):
        return [xb.backend_of(x).to_numpy(x).tobytes() for x in results]

    with audit() as report:
        audited = program(dtype, **options)
    assert report.findings == [], str(report)
    assert bits(audited) == bits(program(dtype, **options))
    assert report.coverage.judged and [why for why in report.coverage.unjudged if "raised" in why] == []


class Planted(TorchDispatchMode):
    """Spoils one kernel, as a device might, while one module computes its result or its gradient."""

    def __init__(self, module, kernel, spoil, backward):
        super().__init__()
        self.kernel, self.spoil, self.is_on = kernel, spoil, False

        def turn(on):
            return lambda *_: setattr(self, "is_on", on)

        if backward:
            module.register_full_backward_pre_hook(turn(True))
            module.register_full_backward_hook(turn(False))
        else:
            module.register_forward_pre_hook(turn(True))
            module.register_forward_hook(turn(False))

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        tensors = [x for x in args if isinstance(x, torch.Tensor)]
        if (
            self.is_on
            and func._opname.lstrip("_").startswith(self.kernel)
            and tensors
            and tensors[0].dtype == torch.float32
        ):
            self.spoil(out[0] if isinstance(out, tuple) else out)
        return out


def one_element(x):
    x[tuple(length // 3 for length in x.shape)] += 0.01 * x.abs().max()


def last_column(x):
    x[..., -1] = 0


def slightly_more(x):
    x *= 1.001


def in_bfloat16(x):
    x.copy_(x.bfloat16())


def rows_swapped(x):
    x[..., [1, 2], :] = x[..., [2, 1], :]


PLANTED = [
    ("mlp.down_proj", "mm", one_element, False, "matmul"),
    ("self_attn.k_proj", "mm", in_bfloat16, False, "matmul"),
    ("mlp.up_proj", "mm", last_column, False, "matmul"),
    ("mlp.act_fn", "silu", slightly_more, False, "silu"),
    ("input_layernorm", "mean", slightly_more, False, "mean"),
    ("post_attention_layernorm", "rsqrt", in_bfloat16, False, "rsqrt"),
    ("self_attn", "scaled_dot_product", rows_swapped, False, "attention"),
    ("self_attn", "neg", one_element, False, "negative"),
    ("mlp", "mul", one_element, False, "multiply"),
    ("mlp.gate_proj", "mm", slightly_more, True, "matmul"),
    ("mlp.act_fn", "silu_backward", last_column, True, "silu"),
    ("post_attention_layernorm", "sum", one_element, True, "multiply"),
]


@pytest.mark.parametrize(("module", "kernel", "spoil", "backward", "op"), PLANTED)
def test_a_fault_deep_in_a_model_is_the_one_finding(module, kernel, spoil, backward, op):
    model, name = torch_llama(), f"model.layers.2.{module}"
    with Planted(model.get_submodule(name), kernel, spoil, backward), audit() as report:
        model(ids, labels=ids).loss.backward()
    first = report.findings[0]
    assert (first.kind, first.op, first.module, first.in_gradient) == ("wrong", op, name, backward)
    assert first.error > first.bound and first.location.startswith("transformers/")
    assert {each for finding in report.findings for each in finding.modules} == {name}


def test_a_wrong_gradient_deep_in_an_mlx_model(monkeypatch):
    """The kernel is patched as a release of MLX might have it, with the fault for one layer's eps."""
    model, right = mlx_port(torch_llama()), mx.fast.rms_norm
    model.layers[2].input_layernorm.eps = 2e-5
    import xbackend.adapters._mlx.intercept  # noqa: F401  (its tables are of MLX's own functions)

    def rms_norm(x, weight, eps):
        out = right(x, weight, eps)
        return mx.stop_gradient(out) + 1.02 * (out - mx.stop_gradient(out)) if eps == 2e-5 else out

    monkeypatch.setattr(mx.fast, "rms_norm", rms_norm)
    with audit() as report:
        mlx.nn.value_and_grad(model, lambda: model(mx.array(IDS)).mean())()
    (finding,) = report.findings
    assert (finding.op, finding.module, finding.in_gradient) == (
        "rms_norm",
        "model.layers.2.input_layernorm",
        True,
    )


def test_a_fault_in_one_element_of_a_large_product_is_found_where_it_is():
    layer, x = torch.nn.Linear(600, 1500), torch.randn(64, 600)
    with Planted(layer, "addmm", one_element, False), audit() as report:
        layer(x)
    assert report.findings[0].message.startswith("result[21, 500] is")


def test_a_long_loop_is_sampled_and_keeps_its_memory():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh())

    def steps(first, last):
        for length in range(first, last):
            model(torch.ones(min(length, 30), 8)).sum().backward()
        sys._clear_type_cache()  # it keeps up to 4,096 of the attribute names that torch looks up
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with audit() as report, contextlib.ExitStack() as undo:
        tracemalloc.start()
        undo.callback(tracemalloc.stop)
        early, late = [steps(*span) for span in ((1, 70), (70, 400))]
    assert late - early < 50_000
    assert report.coverage.by_reference["tanh"] == 16 + 4 and report.coverage.repeats["tanh"] == 399 - 20


@pytest.mark.parametrize(
    "loss",
    [
        lambda w: mx.where(w > 0, w, mx.exp(w) - 1) * w,
        lambda w: mx.grad(lambda x: mx.sin(x * w).sum())(mx.ones(3)) ** 2,
        lambda w: mx.jvp(lambda x: mx.sin(x * w), [mx.ones(3)], [mx.ones(3)])[1][0] ** 2,
        lambda w: mx.checkpoint(lambda x: mx.where(x > 0, mx.sin(x), x))(w) ** 2,
        lambda w: mx.vmap(lambda x: mx.sin(x * w))(mx.ones((2, 3))) ** 2,
    ],
    ids=["where", "grad", "jvp", "checkpoint", "vmap"],
)
def test_looking_at_values_cuts_no_gradient_on_mlx(loss):
    gradient = mx.grad(lambda w: loss(mx.tanh(w)).sum())
    with audit() as report:
        audited = gradient(mx.array([-1.0, 0.5, 2.0]))
    assert audited.all() and audited.tolist() == gradient(mx.array([-1.0, 0.5, 2.0])).tolist()
    assert report.findings == [] and report.coverage.by_reference["gradient of tanh"] == 1
