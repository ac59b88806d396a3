"""GPT-2 inference with a key-value cache, on any backend.

pip install huggingface_hub tokenizers
python examples/gpt2.py mlx --prompt "The meaning of life is" --top-k 40
"""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hub import model_file

import xbackend as xb

Tensor = Any
Cache = list[tuple[Tensor, Tensor]]


class GPT2:
    def __init__(self, b: xb.Backend, model: str) -> None:
        self.b = b
        self.config = json.loads(Path(model_file(model, "config.json")).read_text())
        stored = b.load(model_file(model, "model.safetensors"))
        self.weights = {name.removeprefix("transformer."): x for name, x in stored.items()}

    def empty_cache(self, batch: int, length: int) -> Cache:
        """Room for the keys and values of `length` tokens in each layer."""
        if length > self.config["n_positions"]:
            raise ValueError(f"the model holds {self.config['n_positions']} tokens, not {length}")
        heads = self.config["n_head"]
        shape = (batch, heads, length, self.config["n_embd"] // heads)
        zeros = partial(self.b.zeros, shape, dtype=self.b.dtype(self.weights["wte.weight"]))
        return [(zeros(), zeros()) for _ in range(self.config["n_layer"])]

    def next_logits(self, ids: Tensor, cache: Cache, start: int) -> Tensor:
        """The logits after `ids` (batch, length), which join the `start` tokens already in `cache`."""
        b, words = self.b, self.weights["wte.weight"]
        x = b.add(b.embedding(words, ids), self.weights["wpe.weight"][start : start + ids.shape[1]])
        for layer in range(len(cache)):
            x = b.add(x, self._attend(layer, self._norm(f"h.{layer}.ln_1", x), cache, start))
            hidden = self._project(f"h.{layer}.mlp.c_fc", self._norm(f"h.{layer}.ln_2", x))
            x = b.add(x, self._project(f"h.{layer}.mlp.c_proj", b.gelu(hidden, approximate=True)))
        return b.linear(self._norm("ln_f", x[:, -1]), words)

    def _attend(self, layer: int, x: Tensor, cache: Cache, start: int) -> Tensor:
        b, (batch, length, width) = self.b, x.shape
        packed = self._project(f"h.{layer}.attn.c_attn", x)
        packed = b.reshape(packed, (batch, length, 3, self.config["n_head"], -1))
        q, k, v = b.unstack(b.permute_dims(packed, (2, 0, 3, 1, 4)))
        keys, values = cache[layer]
        keys = b.slice_update(keys, k, start, axis=2, donate=True)
        values = b.slice_update(values, v, start, axis=2, donate=True)
        cache[layer] = keys, values
        end = start + length
        mixed = b.attention(q, keys[:, :, :end], values[:, :, :end], causal=True)
        mixed = b.reshape(b.permute_dims(mixed, (0, 2, 1, 3)), (batch, length, width))
        return self._project(f"h.{layer}.attn.c_proj", mixed)

    def _project(self, name: str, x: Tensor) -> Tensor:
        # GPT-2 stores its weights as (in, out).
        return self.b.add(self.b.matmul(x, self.weights[f"{name}.weight"]), self.weights[f"{name}.bias"])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.b.layer_norm(x, weight, bias, eps=self.config["layer_norm_epsilon"])


def greedy(b: xb.Backend, logits: Tensor, step: int) -> Tensor:
    return b.argmax(logits, axis=-1, keepdims=True)


def among_top_k(b: xb.Backend, logits: Tensor, step: int, *, k: int, seed: int) -> Tensor:
    values, ids = b.top_k(logits, k)
    choice = b.categorical(values, seed=(seed, step))
    return b.take_along_axis(ids, b.expand_dims(choice, -1))


def generate(
    model: GPT2, prompt: list[int], count: int, choose: Callable[..., Tensor] = greedy
) -> Iterator[int]:
    """The `count` tokens that follow `prompt`."""
    if not prompt:
        raise ValueError("the prompt needs at least one token")
    b, cache = model.b, model.empty_cache(1, len(prompt) + count)
    ids, start = b.asarray([prompt]), 0
    for step in range(count):
        logits = model.next_logits(ids, cache, start)
        ids, start = choose(b, logits, step), start + ids.shape[1]
        yield b.to_numpy(ids).item()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Continue a text with GPT-2.")
    parser.add_argument("backend", help="such as torch, mlx or paddle-cpu")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a folder, or a name on the Hub")
    parser.add_argument("--prompt", default="The best way to learn a language is")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--top-k", type=int, help="sample among the K likeliest tokens; greedy without it")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)

    from tokenizers import Tokenizer

    model = GPT2(xb.get_backend(options.backend), options.model)
    tokenizer = Tokenizer.from_file(model_file(options.model, "tokenizer.json"))
    prompt = tokenizer.encode(options.prompt).ids
    choose = greedy if options.top_k is None else partial(among_top_k, k=options.top_k, seed=options.seed)
    print(tokenizer.decode([*prompt, *generate(model, prompt, options.tokens, choose)]))


if __name__ == "__main__":
    main()
