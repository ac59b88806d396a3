"""SmolLM2, a Llama-style model, dense or quantized, on any backend.

pip install huggingface_hub tokenizers
python examples/smollm2.py mlx --bits 4 --prompt "The capital of France is"
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hub import checkpoint, model_file

import xbackend as xb

Tensor = Any
# The keys and values of each layer so far.
Cache = dict[int, tuple[Tensor, Tensor]]
WORDS, PARTS = "model.embed_tokens", ("weight", "scales", "biases")


class SmolLM2:
    """`model` may be a folder that mlx-lm has quantized. `bits` quantizes a dense one."""

    def __init__(self, b: xb.Backend, model: str, dtype: str = "float32", bits: int | None = None) -> None:
        self.b, self.config = b, json.loads(Path(model_file(model, "config.json")).read_text())
        stored = self.config.get("quantization", {"group_size": 64, "bits": bits})
        self.format = stored["group_size"], stored["bits"]
        self.weights = {}
        for name, x in b.load(checkpoint(model)).items():
            x = b.astype(x, dtype, copy=False) if b.isdtype(b.dtype(x), "real floating") else x
            if bits and x.ndim == 2 and "quantization" not in self.config:
                names = [name.removesuffix("weight") + part for part in PARTS]
                self.weights.update(zip(names, b.quantize(x, *self.format), strict=True))
            else:
                self.weights[name] = x

    def next_logits(self, ids: Tensor, cache: Cache) -> Tensor:
        """The logits after `ids` (batch, length), which join the tokens in `cache`."""
        b, x = self.b, self._embed(ids)
        for layer in range(self.config["num_hidden_layers"]):
            name = f"model.layers.{layer}"
            x = b.add(
                x, self._attend(f"{name}.self_attn", self._norm(f"{name}.input_layernorm", x), cache, layer)
            )
            normed = self._norm(f"{name}.post_attention_layernorm", x)
            gate, up = (self._project(f"{name}.mlp.{part}_proj", normed) for part in ("gate", "up"))
            x = b.add(x, self._project(f"{name}.mlp.down_proj", b.multiply(b.silu(gate), up)))
        head = "lm_head" if "lm_head.weight" in self.weights else WORDS
        return self._project(head, self._norm("model.norm", b.getitem(x, (slice(None), -1))))

    def _attend(self, name: str, x: Tensor, cache: Cache, layer: int) -> Tensor:
        b, (batch, length, width) = self.b, x.shape
        shape = (batch, length, -1, width // self.config["num_attention_heads"])
        q, k, v = (
            b.swapaxes(b.reshape(self._project(f"{name}.{part}_proj", x), shape), 1, 2) for part in "qkv"
        )
        base = self.config.get("rope_parameters", self.config)["rope_theta"]
        q, k = (b.rope(heads, base, cache[layer][0].shape[2] if layer in cache else 0) for heads in (q, k))
        if layer in cache:
            k, v = (b.concat(pair, axis=2) for pair in zip(cache[layer], (k, v), strict=True))
        cache[layer] = k, v
        mixed = b.swapaxes(b.attention(q, k, v, causal=True), 1, 2)
        return self._project(f"{name}.o_proj", b.reshape(mixed, (batch, length, width)))

    def _parts(self, name: str) -> list[Tensor]:
        return [self.weights[f"{name}.{part}"] for part in PARTS if f"{name}.{part}" in self.weights]

    def _embed(self, ids: Tensor) -> Tensor:
        rows = [self.b.embedding(table, ids) for table in self._parts(WORDS)]
        return rows[0] if len(rows) == 1 else self.b.dequantize(*rows, *self.format)

    def _project(self, name: str, x: Tensor) -> Tensor:
        parts = self._parts(name)
        return (
            self.b.linear(x, *parts) if len(parts) == 1 else self.b.quantized_linear(x, *parts, *self.format)
        )

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return self.b.rms_norm(x, self.weights[f"{name}.weight"], self.config["rms_norm_eps"])


def generate(model: SmolLM2, prompt: list[int], count: int) -> Iterator[int]:
    """The `count` likeliest tokens after `prompt`, one by one."""
    if not prompt:
        raise ValueError("the prompt needs at least one token")
    b, cache, ids = model.b, Cache(), model.b.asarray([prompt])
    for _ in range(count):
        ids = b.argmax(model.next_logits(ids, cache), axis=-1, keepdims=True)
        yield b.to_numpy(ids).item()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Continue a text with SmolLM2.")
    parser.add_argument("backend", help="such as torch, mlx or paddle-cpu")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M", help="a folder, or a name on the Hub"
    )
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--bits", type=int, choices=(4, 8), help="quantize the weights")
    options = parser.parse_args(argv)

    from tokenizers import Tokenizer

    model = SmolLM2(xb.get_backend(options.backend), options.model, options.dtype, options.bits)
    tokenizer = Tokenizer.from_file(model_file(options.model, "tokenizer.json"))
    prompt = tokenizer.encode(options.prompt).ids
    print(tokenizer.decode([*prompt, *generate(model, prompt, options.tokens)]))


if __name__ == "__main__":
    main()
