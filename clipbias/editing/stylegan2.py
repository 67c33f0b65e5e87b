"""StyleGAN2 (Karras et al., 2020) and StyleGAN-Human, from a checkpoint in rosinality's format."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from clipbias.editing.checkpoints import read_checkpoint
from clipbias.editing.generator import Generator
from clipbias.errors import ClipbiasError


class StyleGAN2(Generator):
    """Sizes come from the tensors, which are stored without their equalised-learning-rate scales."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights, self._layers = weights, ["conv1", "to_rgb1"]
        while f"to_rgbs.{(block := len(self._layers) // 3)}.bias" in weights:
            self._layers += [f"convs.{2 * block}", f"convs.{2 * block + 1}", f"to_rgbs.{block}"]
        depth = sum(key.startswith("style.") for key in weights) // 2
        super().__init__(
            [
                (0.01 * _scaled(weights[f"style.{i}.weight"]), 0.01 * weights[f"style.{i}.bias"])
                for i in range(1, depth + 1)
            ],
            [
                (_scaled(weights[f"{name}.conv.modulation.weight"]), weights[f"{name}.conv.modulation.bias"])
                for name in self._layers
            ],
            [name.startswith("conv") for name in self._layers],
        )
        self.whole_body = weights["input.input"].shape[2] > weights["input.input"].shape[3]

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "StyleGAN2":
        if path.suffix == ".pkl":
            raise ClipbiasError(
                f"{path.name} is one of NVIDIA's pickles, which run code when loaded. Convert it to a .pt file "
                "with convert_weight.py of rosinality's stylegan2-pytorch."
            )
        checkpoint = read_checkpoint(path)
        try:
            generator = cls({key: tensor.float().to(device) for key, tensor in checkpoint["g_ema"].items()})
        except (KeyError, TypeError, IndexError, AttributeError):
            raise ClipbiasError(
                f"{path.name} is not a StyleGAN2 checkpoint in rosinality's format, with `g_ema`."
            ) from None
        if checkpoint.get("latent_avg") is not None:
            generator.mean_w = checkpoint["latent_avg"].float().view(-1, generator.mean_w.shape[1])[:1].to(device)
        return generator

    def synthesise(self, styles: Tensor, *, draft: bool = False) -> Tensor:
        weights, noises = self._weights, 0
        x, image = weights["input.input"].expand(len(styles), -1, -1, -1), None
        for name, style in zip(self._layers, styles.split(self.widths, 1), strict=True):
            kernel, modulated = _scaled(weights[f"{name}.conv.weight"][0]), x * style.to(x.dtype)[:, :, None, None]
            if name.startswith("to_rgb"):
                colours = functional.conv2d(modulated, kernel) + weights[f"{name}.bias"]
                image = colours if image is None else colours + _upsampled(image, weights[f"{name}.upsample.kernel"])
                continue
            if f"{name}.conv.blur.kernel" in weights:
                x = functional.conv_transpose2d(modulated, kernel.transpose(0, 1), stride=2)
                x = _filtered(x, weights[f"{name}.conv.blur.kernel"], 1, 1)
            else:
                x = functional.conv2d(modulated, kernel, padding=1)
            demodulation = (style.square() @ kernel.square().sum((2, 3)).T + 1e-8).rsqrt()[:, :, None, None]
            noise = weights[f"{name}.noise.weight"] * weights[f"noises.noise_{noises}"]
            x = (
                functional.leaky_relu(x * demodulation + noise + weights[f"{name}.activate.bias"][:, None, None], 0.2)
                * 2**0.5
            )
            noises += 1
        assert image is not None
        return image.float()


def _scaled(weight: Tensor) -> Tensor:
    return weight / math.sqrt(weight[0].numel())


def _filtered(x: Tensor, kernel: Tensor, before: int, after: int) -> Tensor:
    bank = kernel.flip(0, 1).expand(x.shape[1], 1, -1, -1)
    return functional.conv2d(functional.pad(x, (before, after, before, after)), bank, groups=x.shape[1])


def _upsampled(image: Tensor, kernel: Tensor) -> Tensor:
    stuffed = functional.pad(image[:, :, :, None, :, None], (0, 1, 0, 0, 0, 1)).flatten(4).flatten(2, 3)
    return _filtered(stuffed, kernel, 2, 1)
