"""ResNet-18 on any backend: a picture's likeliest ImageNet classes.

pip install huggingface_hub pillow
python examples/resnet18.py mlx cat.jpg
"""

import argparse
from typing import Any

import numpy as np
from hub import checkpoint

import xbackend as xb

Tensor = Any
SIDE = 224
MEAN, SPREAD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class ResNet18:
    """`model` has its weights under torchvision's names."""

    def __init__(self, b: xb.Backend, model: str) -> None:
        self.b, self.weights = b, b.load(checkpoint(model))

    def logits(self, images: Tensor) -> Tensor:
        b = self.b
        x = b.max_pool2d(b.relu(self._convolve("conv1", "bn1", images, 2)), 3, stride=2, padding=1)
        for stage in (1, 2, 3, 4):
            x = self._block(f"layer{stage}.1", self._block(f"layer{stage}.0", x, min(stage, 2)), 1)
        features = b.squeeze(b.adaptive_avg_pool2d(x, 1), (2, 3))
        return b.linear(features, self.weights["fc.weight"], self.weights["fc.bias"])

    def _block(self, name: str, x: Tensor, stride: int) -> Tensor:
        b = self.b
        inner = b.relu(self._convolve(f"{name}.conv1", f"{name}.bn1", x, stride))
        if stride > 1:
            x = self._convolve(f"{name}.downsample.0", f"{name}.downsample.1", x, stride)
        return b.relu(b.add(x, self._convolve(f"{name}.conv2", f"{name}.bn2", inner, 1)))

    def _convolve(self, convolution: str, norm: str, x: Tensor, stride: int) -> Tensor:
        weight = self.weights[f"{convolution}.weight"]
        x = self.b.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        vectors = [
            self.weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        ]
        return self.b.batch_norm(x, *vectors).y


def prepared(b: xb.Backend, pixels: np.ndarray) -> Tensor:
    """A batch of one image, from the middle square of `pixels` (height, width, RGB) in bytes."""
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    colours = b.divide(b.asarray(pixels[None, top : top + side, left : left + side], "float32"), 255)
    image = b.moveaxis(b.divide(b.subtract(colours, b.asarray(MEAN)), b.asarray(SPREAD)), -1, 1)
    return b.interpolate(image, SIDE, mode="bicubic", antialias=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Classify a picture with ResNet-18.")
    parser.add_argument("backend", help="such as torch, mlx or paddle-cpu")
    parser.add_argument("picture")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a folder, or a name on the Hub")
    options = parser.parse_args(argv)

    from PIL import Image, ImageOps

    b = xb.get_backend(options.backend)
    pixels = np.asarray(ImageOps.exif_transpose(Image.open(options.picture)).convert("RGB"))
    chances, classes = b.top_k(b.softmax(ResNet18(b, options.model).logits(prepared(b, pixels))), 5)
    for number, chance in zip(b.to_numpy(classes)[0], b.to_numpy(chances)[0], strict=True):
        print(f"class {number}: {chance:.1%}")


if __name__ == "__main__":
    main()
