"""Audit real models, and compare a port: python tools/audit_models.py [MODEL]...

It downloads SmolLM2-135M, Whisper-tiny and ResNet-50 from Hugging Face. Each model runs one forward and
backward pass in a process of its own, without the audit and with it. It exits 1 if the audit changes a bit.
"""

import argparse
import contextlib
import hashlib
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import xbackend as xb
import xbackend_suites

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
TEXT = (
    "A harbour town wakes early. The boats come in before the light does, and by the time the baker has "
    "opened her shutters the catch is already on ice, priced, and half sold. Visitors who sleep until nine "
    "find only wet cobbles, a few gulls, and the smell of diesel and salt that never quite leaves the lower "
    "streets of the old quarter."
)


def tokens():
    from transformers import AutoTokenizer

    return np.array([AutoTokenizer.from_pretrained(SMOLLM2)(TEXT).input_ids[:64]])


def on_torch(kind, name, dtype, device, **inputs):
    import torch
    import transformers

    model = getattr(transformers, kind).from_pretrained(name, dtype=getattr(torch, dtype)).to(device).train()
    b = xb.get_backend(f"torch-{device}")
    given = {key: b.asarray(x, dtype if x.dtype.kind == "f" else None) for key, x in inputs.items()}

    def step():
        torch.manual_seed(0)
        loss = model(**given).loss
        loss.backward()
        return [loss, *[weight.grad for weight in model.parameters() if weight.grad is not None]]

    return step


def smollm2(dtype, device):
    return on_torch("AutoModelForCausalLM", SMOLLM2, dtype, device, input_ids=tokens(), labels=tokens())


def whisper(dtype, device):
    from transformers import AutoProcessor

    processor, seconds = AutoProcessor.from_pretrained("openai/whisper-tiny"), np.arange(48000) / 16000
    chirp = np.sin(2 * np.pi * (200 + 300 * seconds) * seconds) + np.random.default_rng(0).normal(
        0, 0.1, 48000
    )
    features = processor(chirp, sampling_rate=16000, return_tensors="np").input_features
    labels = np.array([processor.tokenizer(TEXT[:60]).input_ids])
    kind = "WhisperForConditionalGeneration"
    return on_torch(kind, "openai/whisper-tiny", dtype, device, input_features=features, labels=labels)


def images(side):
    return np.random.default_rng(0).standard_normal((2, 3, side, side), np.float32)


def resnet(dtype, device):
    kind = "ResNetForImageClassification"
    return on_torch(
        kind, "microsoft/resnet-50", dtype, device, pixel_values=images(128), labels=np.array([3, 7])
    )


def mlx_llama_model(dtype):
    import mlx.core as mx
    from huggingface_hub import snapshot_download
    from mlx_lm import load

    model, _ = load(snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors", "*.txt"]))
    model.set_dtype(getattr(mx, dtype))
    return model


def mlx_llama(dtype, device):
    import mlx.core as mx
    from mlx import nn

    model, ids = mlx_llama_model(dtype), mx.array(tokens()[:, :17])

    def loss():
        return nn.losses.cross_entropy(model(ids[:, :-1]).astype(mx.float32), ids[:, 1:], reduction="mean")

    def step():
        results = xb.tree_leaves(nn.value_and_grad(model, loss)())
        mx.eval(results)
        return results

    return step


def paddle_resnet(dtype, device):
    """Paddle's weights are on no hub that this reads, so they are random."""
    import paddle

    paddle.seed(0)
    model = paddle.vision.models.resnet18()

    def step():
        loss = paddle.nn.functional.cross_entropy(
            model(paddle.to_tensor(images(128))), paddle.to_tensor([3, 7])
        )
        loss.backward()
        return [loss, *[weight.grad for weight in model.parameters() if weight.grad is not None]]

    return step


MODELS = {
    each.__name__.replace("_", "-"): each for each in (smollm2, whisper, resnet, mlx_llama, paddle_resnet)
}


def measure(name, dtype, device, audited):
    step, began = MODELS[name](dtype, device), time.monotonic()
    with xbackend_suites.audit() if audited else contextlib.nullcontext() as report:
        results = step()
    seconds, peak, bits = (
        time.monotonic() - began,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        hashlib.sha256(),
    )
    for result in results:
        bits.update(xb.backend_of(result).to_numpy(result).tobytes())
    return seconds, peak, bits.digest(), str(report)


def apart(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def compare_the_llamas(dtype):
    import torch
    from transformers import AutoModelForCausalLM

    original = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=getattr(torch, dtype))
    comparison = xbackend_suites.compare(original, mlx_llama_model(dtype), tokens())
    worst = max(layer.error / layer.rounding for layer in comparison.layers if layer.error is not None)
    return f"{comparison}\nThe largest own error is {worst:.2g} times its rounding."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"{', '.join(MODELS)} or port; by default all"
    )
    parser.add_argument("--dtype", action="append", choices=["float32", "bfloat16"])
    parser.add_argument("--device", default="cpu", help="for the models on torch")
    options, changed = parser.parse_args(), False
    for name in options.models or [*MODELS, "port"]:
        for dtype in options.dtype or ("float32", "bfloat16"):
            print(f"\n## {name} in {dtype}", flush=True)
            if (name, dtype) == ("paddle-resnet", "bfloat16"):
                print("Paddle has no bfloat16 convolution on a CPU.")
                continue
            if name == "port":
                print(apart(compare_the_llamas, dtype), flush=True)
                continue
            plain, audited = (apart(measure, name, dtype, options.device, on) for on in (False, True))
            changed |= plain[2] != audited[2]
            print(audited[3])
            same = "the same bits" if plain[2] == audited[2] else "OTHER BITS"
            times = f"{audited[0]:.1f} s for {plain[0]:.1f} s"
            print(f"{times}, {audited[1] / plain[1]:.2f} times the peak memory, and {same}", flush=True)
    return changed


if __name__ == "__main__":
    sys.exit(main())
