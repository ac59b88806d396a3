"""Real architectures, small and with random weights."""

import mlx.core as mx
import numpy as np
import torch
import transformers
from mlx_lm.models import llama

LLAMA = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
}
IDS = np.random.default_rng(0).integers(300, size=(2, 20))


def torch_llama(dtype=torch.float32, **changes):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**LLAMA | changes, initializer_range=0.1)
    return transformers.LlamaForCausalLM(config).to(dtype).eval()


def mlx_port(original, dtype=mx.float32, **changes):
    port = llama.Model(llama.ModelArgs(model_type="llama", **LLAMA | changes))
    weights = {name: mx.array(x.float().numpy()).astype(dtype) for name, x in original.state_dict().items()}
    return port.load_weights(list(port.sanitize(weights).items()))


def torch_whisper(dtype):
    torch.manual_seed(0)
    sizes = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 64))
    }
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1)
    config = transformers.WhisperConfig(
        vocab_size=300, num_mel_bins=8, d_model=32, max_source_positions=12, **sizes, **tokens
    )
    return transformers.WhisperForConditionalGeneration(config).to(dtype)


def torch_resnet(dtype):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=5)
    return transformers.ResNetForImageClassification(config).to(dtype)
