"""Where the examples get their pretrained models."""

from pathlib import Path


def model_file(model: str, name: str) -> str:
    """A file of `model`, which is a folder or a name on the Hugging Face Hub."""
    if Path(model).is_dir():
        return str(Path(model, name))
    from huggingface_hub import hf_hub_download

    return hf_hub_download(model, name)


def checkpoint(model: str) -> str:
    """What `b.load` takes: a folder, whose weights may be in shards, or the Hub's one file."""
    return model if Path(model).is_dir() else model_file(model, "model.safetensors")
