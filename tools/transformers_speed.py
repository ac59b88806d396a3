"""Time an unmodified transformers Llama with and without `set_batch_invariant_mode`, on an NVIDIA GPU.

    python tools/transformers_speed.py

It exits 1 unless, in the block, a prompt's logits have the same bits alone, in a batch and decoded.
"""

import sys
import time
from contextlib import nullcontext

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

import xbackend as xb

CONFIG = LlamaConfig(
    hidden_size=2048,
    intermediate_size=5632,
    num_hidden_layers=8,
    num_attention_heads=16,
    num_key_value_heads=4,
    max_position_embeddings=8192,
)
SIDES = {"native": nullcontext, "in the block": xb.set_batch_invariant_mode}
REPEATS = 20


def workloads(model, ids):
    cache, long = model(ids).past_key_values, ids.repeat(2, 1).reshape(1, -1)

    def decode():
        # At one length: cuDNN plans anew for each, which would make the native side look far slower.
        model(ids[:, -1:], past_key_values=cache)
        cache.crop(-1)

    return {
        "prefill, 8×512 tokens": lambda: model(ids, logits_to_keep=1),
        "decoding, 8 tokens": decode,
        "prefill, 1×8,192 tokens": lambda: model(long, logits_to_keep=1),
    }


def sample(side, call):
    """The seconds that a call takes, and its peak of memory beyond what was held."""
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    with side():
        torch.cuda.synchronize()
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        return time.perf_counter() - start, torch.cuda.max_memory_allocated() - held


def is_invariant(model, ids):
    with xb.set_batch_invariant_mode():
        together, prefix = model(ids).logits, model(ids[3:4, :-1])
        decoded = model(ids[3:4, -1:], past_key_values=prefix.past_key_values).logits
    return torch.equal(torch.cat([prefix.logits, decoded], 1), together[3:4])


@torch.inference_mode()
def main():
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16).eval()
        ids = torch.randint(CONFIG.vocab_size, (8, 512))
    print(f"On {torch.cuda.get_device_name()}, torch {torch.__version__}. Best of {REPEATS}, in turns.\n")
    print(f"| workload | {' | '.join(SIDES)} |\n|---|--:|--:|")
    for name, call in workloads(model, ids).items():
        rounds = [[sample(side, call) for side in SIDES.values()] for _ in range(REPEATS + 1)][1:]
        (seconds, peak), (ours, our_peak) = map(min, zip(*rounds, strict=True))
        cells = (
            f"{seconds * 1e3:.1f} ms, {peak / 1e6:.0f} MB",
            f"{ours * 1e3:.1f} ms = {ours / seconds:.2f}×, {our_peak / 1e6:.0f} MB = {our_peak / peak:.2f}×",
        )
        print(f"| {name} | {' | '.join(cells)} |")
    return None if is_invariant(model, ids) else "In the block, the logits depended on the batch."


if __name__ == "__main__":
    sys.exit(main())
