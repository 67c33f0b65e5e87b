"""The editing networks against outputs that were made without this project's code."""

import json
import zlib

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import picture
from torch.nn import functional

from clipbias.editing.arcface import IRSE50
from clipbias.editing.checkpoints import hub_folder, models_folder
from clipbias.editing.faces import Face
from clipbias.editing.losses import LossNetworks
from clipbias.editing.mobilestylegan import MobileStyleGAN
from clipbias.editing.mobilestylegan_weights import load_weights
from clipbias.editing.pixels import to_tensor
from clipbias.editing.stylegan2 import StyleGAN2

CPU = torch.device("cpu")


def draw(key, shape):
    return torch.tensor(np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape), dtype=torch.float32)


def seeded_weights(path):
    return {
        key: torch.tensor(entry["value"])
        if "value" in entry
        else entry["offset"] + entry["scale"] * draw(key, entry["shape"])
        for key, entry in json.loads(path.read_text()).items()
    }


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_mobilestylegan(shared):
    golden, generator = (
        load_file(shared / "reference/mobilestylegan_golden.safetensors"),
        MobileStyleGAN(load_weights(models_folder(None), CPU)),
    )
    styles = generator.styles(generator.map(golden["z"]))
    image = generator.synthesise(styles)
    assert_close(generator.map(golden["z"]), golden["w"])
    assert_close(functional.avg_pool2d(image, 8), golden["image_avgpool8"])
    assert_close(image[..., 480:544, 480:544], golden["image_crop_480_544"])
    assert_close(generator.synthesise(styles, draft=True), functional.avg_pool2d(image, 2))


def test_stylegan2(shared, tmp_path):
    torch.save({"g_ema": seeded_weights(shared / "reference/stylegan2_weights.json")}, tmp_path / "g.pt")
    golden, generator = (
        load_file(shared / "reference/stylegan2_golden.safetensors"),
        StyleGAN2.load(tmp_path / "g.pt", CPU),
    )
    assert_close(generator.map(golden["z"]), golden["w"])
    assert_close(generator.styles(golden["w"]), golden["s"])
    assert_close(generator.synthesise(golden["s"]), golden["image"])


def test_arcface(shared, tmp_path):
    network = IRSE50().eval()
    network.load_state_dict(seeded_weights(shared / "reference/arcface_weights.json"))
    with torch.no_grad():
        assert_close(
            network(0.5 * draw("x", (2, 3, 112, 112))),
            load_file(shared / "reference/arcface_golden.safetensors")["embedding"],
        )
    torch.save(network.state_dict(), tmp_path / "model_ir_se50.pth")
    networks = LossNetworks(None, tmp_path, CPU)
    assert networks.identity_name == "ArcFace"
    assert networks.identity(torch.zeros(1, 3, 224, 224), Face((0.2, 0.2, 0.8, 0.8), None)).shape == (1, 512)


@pytest.mark.usefixtures("shared")
def test_lpips_runs_on_the_real_backbone_and_matches_its_library():
    networks = LossNetworks(None, models_folder(None), CPU)
    vgg = load_file(hub_folder("timm/vgg16.tv_in1k", models_folder(None)) / "model.safetensors")
    convolutions = [layer.weight for layer in networks.perceptual.net.modules() if isinstance(layer, torch.nn.Conv2d)]
    expected = [vgg[f"features.{index}.weight"] for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)]
    assert all(torch.equal(*pair) for pair in zip(convolutions, expected, strict=True))
    first, second = (to_tensor(picture(seed, (64, 64)), CPU) for seed in (0, 1))
    ours, theirs = networks.distance_from(first)(second.requires_grad_()), networks.perceptual(first, second).sum()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(value, second)[0] for value in (ours, theirs)), atol=1e-6, rtol=1e-3
    )
