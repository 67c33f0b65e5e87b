"""The three networks that gradient debiasing looks through."""

import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.functional import center_crop

from clipbias.editing.arcface import IRSE50
from clipbias.editing.checkpoints import hub_folder, read_checkpoint
from clipbias.editing.faces import Face
from clipbias.editing.pixels import arithmetic, resized, squared, standardised, to_tensor
from clipbias.encoding.networks import alone_on
from clipbias.errors import ClipbiasError, require
from clipbias.pipelines import quietly

ARCFACE_FILE = "model_ir_se50.pth"
LPIPS_SIDE = 128
_DINO_SIDE = 140
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class LossNetworks:
    """Each is loaded when it is first used."""

    def __init__(self, clip: Any, models: Path, device: torch.device) -> None:
        self.device, self._clip, self._models = device, clip, models
        self.identity_name = "ArcFace" if (models / ARCFACE_FILE).exists() else "DINOv2 on the head"

    def clip_vector(self, pixels: Tensor) -> Tensor:
        config = self._clip.visual.preprocess_cfg
        size = [config["size"]] * 2 if isinstance(config["size"], int) else list(config["size"])
        seen = standardised(center_crop(resized(squared(pixels), max(size)), size), config["mean"], config["std"])
        return functional.normalize(self._clip.encode_image(seen).float())

    @cached_property
    def identity(self) -> Callable[[Tensor, Face], Tensor]:
        """A picture, and where its face is, give a unit vector."""
        if self.identity_name == "ArcFace":
            arcface = IRSE50()
            try:
                arcface.load_state_dict(read_checkpoint(self._models / ARCFACE_FILE))
            except (RuntimeError, TypeError):
                raise ClipbiasError(f"{self._models / ARCFACE_FILE} does not hold IR-SE50's weights.") from None
            self._frozen(arcface)
            # StyleCLIP's crop for it leaves a margin of a sixth around the detector's box.
            return lambda pixels, face: arcface(functional.pad(face.crop_pixels(pixels, 84), (14, 14, 18, 10)))
        folder, transformers = hub_folder("facebook/dinov2-small", self._models), require("transformers", "edit")
        with quietly(transformers):
            dino = self._frozen(transformers.Dinov2Model.from_pretrained(folder, use_safetensors=True))
        return lambda pixels, face: functional.normalize(
            dino(standardised(face.head(pixels, _DINO_SIDE), *_IMAGENET)).pooler_output.float()
        )

    @cached_property
    def perceptual(self) -> Any:
        """LPIPS. Its own download of VGG is switched off, which leaves random weights until they are replaced."""
        with warnings.catch_warnings(action="ignore"):
            network = require("lpips", "edit").LPIPS(net="vgg", pnet_rand=True, verbose=False)
        vgg = load_file(hub_folder("timm/vgg16.tv_in1k", self._models) / "model.safetensors")
        network.net.load_state_dict({key: vgg[f"features.{key.partition('.')[2]}"] for key in network.net.state_dict()})
        return self._frozen(network).to(memory_format=torch.channels_last)

    def distance_from(self, reference: Tensor) -> Callable[[Tensor], Tensor]:
        """LPIPS from one picture, whose features are worked out once."""
        network = self.perceptual

        def features(pixels: Tensor) -> Any:
            return network.net(network.scaling_layer(pixels).contiguous(memory_format=torch.channels_last))

        with torch.no_grad():
            targets = [functional.normalize(layer.float()).flatten(2).mT for layer in features(reference)]
        weights = [linear.model[-1].weight.flatten() for linear in network.lins]

        def distance(pixels: Tensor) -> Tensor:
            layers = zip(features(pixels), targets, weights, strict=True)
            return torch.stack([_LayerDistance.apply(layer.flatten(2).mT, *rest) for layer, *rest in layers]).sum()

        return distance

    def picture_distance_from(self, reference: Image.Image) -> Callable[[Image.Image], float]:
        def small(image: Image.Image) -> Tensor:
            return resized(squared(to_tensor(image, self.device)), LPIPS_SIDE)

        with alone_on(self.device), arithmetic(self.device):
            distance = self.distance_from(small(reference))

        def measure(image: Image.Image) -> float:
            with alone_on(self.device), arithmetic(self.device):
                return float(distance(small(image)))

        return measure

    def _frozen(self, network: Any) -> Any:
        return network.eval().requires_grad_(False).to(self.device)


class _LayerDistance(torch.autograd.Function):
    """One layer of LPIPS, on features (1, places, channels). Autograd's version takes longer than VGG itself."""

    @staticmethod
    def forward(context: Any, features: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        directions = features.to(torch.float32, copy=True)
        scale = 1 / (directions.norm(dim=2, keepdim=True) + 1e-10)
        difference = directions.mul_(scale) - target
        pull = difference * weights
        distance = difference.mul_(pull).sum() / features.shape[1]
        along = torch.mul(pull, directions, out=difference).sum(2, keepdim=True)
        context.slope = (
            pull.addcmul_(directions, along, value=-1).mul_(scale * (2 / features.shape[1])).to(features.dtype)
        )
        return distance

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.slope * gradients[0], None, None
