"""Whisper's log-mel front end and encoder, on any backend.

pip install huggingface_hub
python examples/whisper_encoder.py mlx speech.wav
"""

import argparse
import json
import wave
from pathlib import Path
from typing import Any

import numpy as np
from hub import checkpoint, model_file

import xbackend as xb

Tensor = Any
RATE, SECONDS, FRAME, HOP = 16_000, 30, 400, 160


def mel_filters(count: int) -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which turns logarithmic at 1 kHz, or 15 mel."""
    per_mel = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / per_mel, count + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(per_mel * (mels - 15)))
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    triangles = [corners[at : at + 3] for at in range(count)]
    return np.array([np.interp(hertz, each, [0, 2 / (each[2] - each[0]), 0]) for each in triangles])


def log_mel(b: xb.Backend, samples: np.ndarray, bands: int = 80) -> Tensor:
    """(1, bands, 3000), of the first 30 seconds."""
    signal = b.asarray(samples[: RATE * SECONDS], "float32")
    signal = b.pad(signal, (0, RATE * SECONDS - signal.shape[0]))
    spectrum = b.stft(signal, FRAME, HOP, window=b.asarray(np.hanning(FRAME + 1)[:-1], "float32"))
    xp = b.array_api
    power = xp.abs(xp.asarray(spectrum)[None, :, :-1]) ** 2
    levels = xp.log10(xp.maximum(xp.asarray(mel_filters(bands), dtype=xp.float32) @ power, 1e-10))
    return ((xp.maximum(levels, xp.max(levels) - 8) + 4) / 4).tensor


class WhisperEncoder:
    def __init__(self, b: xb.Backend, model: str) -> None:
        self.b, self.config = b, json.loads(Path(model_file(model, "config.json")).read_text())
        stored = b.load(checkpoint(model)).items()
        self.weights = {
            name.partition("encoder.")[2]: x for name, x in stored if name.startswith("model.encoder.")
        }

    def encode(self, features: Tensor) -> Tensor:
        """A vector for each 20 ms."""
        b = self.b
        x = b.gelu(b.conv1d(features, *self._of("conv1"), padding=1))
        x = b.gelu(b.conv1d(x, *self._of("conv2"), stride=2, padding=1))
        x = b.add(b.swapaxes(x, 1, 2), self.weights["embed_positions.weight"])
        for layer in range(self.config["encoder_layers"]):
            name = f"layers.{layer}"
            x = b.add(
                x,
                self._attend(f"{name}.self_attn", b.layer_norm(x, *self._of(f"{name}.self_attn_layer_norm"))),
            )
            hidden = b.linear(
                b.layer_norm(x, *self._of(f"{name}.final_layer_norm")), *self._of(f"{name}.fc1")
            )
            x = b.add(x, b.linear(b.gelu(hidden), *self._of(f"{name}.fc2")))
        return b.layer_norm(x, *self._of("layer_norm"))

    def _attend(self, name: str, x: Tensor) -> Tensor:
        b, shape = self.b, (*x.shape[:2], self.config["encoder_attention_heads"], -1)
        q, k, v = (
            b.swapaxes(b.reshape(b.linear(x, *self._of(f"{name}.{part}_proj")), shape), 1, 2)
            for part in "qkv"
        )
        mixed = b.reshape(b.swapaxes(b.attention(q, k, v), 1, 2), tuple(x.shape))
        return b.linear(mixed, *self._of(f"{name}.out_proj"))

    def _of(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")


def read_wav(path: str) -> np.ndarray:
    with wave.open(path) as file:
        if (file.getframerate(), file.getsampwidth()) != (RATE, 2):
            raise ValueError(f"{path} must have 16-bit samples at 16 kHz; convert it first")
        frames = np.frombuffer(file.readframes(RATE * SECONDS), "<i2")
        return frames.reshape(-1, file.getnchannels()).mean(1) / 2**15


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Encode speech with Whisper.")
    parser.add_argument("backend", help="such as torch, mlx or paddle-cpu")
    parser.add_argument("sound", help="a WAV file of 16-bit samples at 16 kHz")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a folder, or a name on the Hub")
    options = parser.parse_args(argv)

    b, samples = xb.get_backend(options.backend), read_wav(options.sound)
    model = WhisperEncoder(b, options.model)
    states = b.to_numpy(model.encode(log_mel(b, samples, model.config["num_mel_bins"])))[0]
    print(f"{states.shape[0]} vectors of {states.shape[1]}; the first starts with {states[0, :4]}")


if __name__ == "__main__":
    main()
