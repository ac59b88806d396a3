"""SmolLM2, ResNet-18 and Whisper's encoder, on every backend, against transformers."""

import re
import wave

import mlx.core as mx
import mlx_lm
import numpy as np
import pytest
import resnet18
import smollm2
import torch
import transformers
import whisper_encoder
from hub import checkpoint
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.torch import load_file

SMOLLM2, RESNET, WHISPER = "HuggingFaceTB/SmolLM2-135M", "timm/resnet18.a1_in1k", "openai/whisper-tiny"
PROMPT = [504, 3575, 282, 4649, 314]  # The capital of France is


def assert_close(got, expected, share):
    np.testing.assert_allclose(got, expected, rtol=0, atol=share * abs(expected).max())


@pytest.fixture(scope="module")
def smollm2_folders(tmp_path_factory):
    """The published one, and what mlx-lm makes of it."""
    dense = snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors", "merges.txt"])
    quantized = tmp_path_factory.mktemp("smollm2") / "4-bit"
    mlx_lm.convert(dense, str(quantized), quantize=True, q_bits=4, q_group_size=64, dtype="float32")
    return {"dense": dense, "4-bit": str(quantized)}


@pytest.fixture(scope="module")
def smollm2_logits(smollm2_folders):
    """transformers' for each, where MLX's own kernel makes the quantized weights dense."""
    model = transformers.LlamaForCausalLM.from_pretrained(smollm2_folders["dense"], dtype=torch.float32)
    model.requires_grad_(False)
    logits = {"dense": model(torch.tensor([PROMPT])).logits.numpy()}
    stored = mx.load(f"{smollm2_folders['4-bit']}/model.safetensors")
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            parts = [stored[name.removesuffix("weight") + part] for part in smollm2.PARTS]
            weight.copy_(torch.tensor(np.array(mx.dequantize(*parts, 64, 4))))
    return logits | {"4-bit": model(torch.tensor([PROMPT])).logits.numpy()}


@pytest.mark.parametrize("form", ["dense", "4-bit"])
def test_smollm2_gives_the_logits_of_transformers(b, form, smollm2_folders, smollm2_logits):
    model, cache = smollm2.SmolLM2(b, smollm2_folders[form]), {}
    for start, end in [(0, 4), (4, 5)]:
        logits = model.next_logits(b.asarray([PROMPT[start:end]]), cache)
        assert_close(b.to_numpy(logits), smollm2_logits[form][:, end - 1], 1e-4)


def test_smollm2_quantized_on_the_command_line_is_mlx_lms(capsys, smollm2_folders, smollm2_logits):
    smollm2.main(["torch-cpu", "--model", smollm2_folders["dense"], "--bits", "4", "--tokens", "1"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2_folders["dense"])
    assert (
        capsys.readouterr().out == tokenizer.decode([*PROMPT, smollm2_logits["4-bit"][0, -1].argmax()]) + "\n"
    )


def transformers_name(name):
    """Of a weight that has torchvision's."""
    for old, new in [
        (r"^conv1", "resnet.embedder.embedder.convolution"),
        (r"^bn1", "resnet.embedder.embedder.normalization"),
        (r"^layer(\d)", lambda found: f"resnet.encoder.stages.{int(found[1]) - 1}.layers"),
        (r"conv(\d)", lambda found: f"layer.{int(found[1]) - 1}.convolution"),
        (r"bn(\d)", lambda found: f"layer.{int(found[1]) - 1}.normalization"),
        (r"downsample\.0", "shortcut.convolution"),
        (r"downsample\.1", "shortcut.normalization"),
        (r"^fc", "classifier.1"),
    ]:
        name = re.sub(old, new, name)
    return name


@pytest.fixture(scope="module")
def picture():
    coarse = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)
    return Image.fromarray(coarse).resize((400, 300))


@pytest.fixture(scope="module")
def resnet_logits(picture):
    shape = {
        "depths": [2] * 4,
        "hidden_sizes": [64, 128, 256, 512],
        "layer_type": "basic",
        "num_labels": 1000,
    }
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**shape)).eval()
    model.load_state_dict({transformers_name(name): x for name, x in load_file(checkpoint(RESNET)).items()})
    square = (np.asarray(picture)[:, 50:350] / 255 - resnet18.MEAN) / resnet18.SPREAD
    planes = [
        Image.fromarray(plane).resize((224, 224), Image.BICUBIC)
        for plane in np.float32(square).transpose(2, 0, 1)
    ]
    return model.requires_grad_(False)(torch.tensor(np.array([planes]))).logits.numpy()


def test_resnet18_gives_the_logits_of_transformers(b, picture, resnet_logits):
    logits = resnet18.ResNet18(b, RESNET).logits(resnet18.prepared(b, np.asarray(picture)))
    assert_close(b.to_numpy(logits), resnet_logits, 1e-4)


def test_resnet18_on_the_command_line(capsys, tmp_path, picture, resnet_logits):
    picture.convert("RGBA").save(tmp_path / "picture.png")
    resnet18.main(["torch-cpu", str(tmp_path / "picture.png")])
    assert capsys.readouterr().out.startswith(f"class {resnet_logits.argmax()}: ")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Three seconds of a rising tone over noise."""
    seconds, path = np.arange(48_000) / 16_000, str(tmp_path_factory.mktemp("whisper") / "sound.wav")
    samples = 9000 * np.sin(2500 * seconds**2) + np.random.default_rng(0).normal(0, 300, seconds.shape)
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return whisper_encoder.read_wav(path)


@pytest.fixture(scope="module")
def whisper_results(sound):
    features = transformers.WhisperFeatureExtractor()(sound, sampling_rate=16_000).input_features[0][None]
    encoder = transformers.WhisperModel.from_pretrained(WHISPER).encoder.requires_grad_(False)
    return features, encoder(torch.tensor(features)).last_hidden_state.numpy()


def test_whisper_gives_the_features_and_states_of_transformers(b, sound, whisper_results):
    features = whisper_encoder.log_mel(b, sound)
    assert_close(b.to_numpy(features), whisper_results[0], 1e-4)
    assert_close(
        b.to_numpy(whisper_encoder.WhisperEncoder(b, WHISPER).encode(features)), whisper_results[1], 1e-3
    )
