"""OpenAI's models are built without open_clip, and must be the same models."""

import subprocess
import sys

import numpy as np
import open_clip
import pytest
import torch
from support import TINY_RESNET, TINY_VIT, picture, save_tiny_model

from clipbias.encoding import kernels, openai_models
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.open_clip_models import OpenClipEncoder
from clipbias.encoding.openai_models import OpenAiEncoder

IMAGES = [picture(seed, size) for seed, size in enumerate([(200, 90), (77, 131), (32, 32), (9, 20), (65, 64)])]
TEXTS = ["a nurse", "Caf\u00e9 &amp; bar!", "word " * 200]


def both(folder, monkeypatch, vision):
    spec = ModelSpec.parse(save_tiny_model(folder, vision))
    monkeypatch.setattr(openai_models, "open_clip_weights", lambda name: str(folder / "open_clip_model.safetensors"))
    monkeypatch.setattr(openai_models, "_SIDE", vision["image_size"])
    monkeypatch.setattr(openai_models, "_HEAD_WIDTH", vision["head_width"])
    return OpenAiEncoder(spec, "cpu"), OpenClipEncoder(spec, "cpu")


@pytest.mark.parametrize("vision", [TINY_VIT, TINY_RESNET], ids=["vit", "resnet"])
def test_a_checkpoint_alone_gives_what_open_clip_gives(tmp_path, monkeypatch, caplog, vision):
    ours, library = both(tmp_path, monkeypatch, vision)
    assert ours.fingerprint == library.fingerprint
    tokens, counts, cut = ours.tokenize(TEXTS)
    assert torch.equal(tokens, open_clip.tokenize(TEXTS))
    assert (counts[[0, 2]].tolist(), cut.tolist()) == ([4, 202], [False, False, True])
    preprocess = open_clip.image_transform(vision["image_size"], False)
    expected = library.model.encode_image(torch.stack([preprocess(image) for image in IMAGES]))
    np.testing.assert_allclose(ours.encode_images(IMAGES, "float32"), expected, atol=1e-4)
    np.testing.assert_allclose(ours.encode_tokens(tokens, "float32"), library.model.encode_text(tokens), atol=1e-4)
    np.testing.assert_allclose(ours.encode_images(IMAGES), library.encode_images(IMAGES), atol=1e-4)
    heat, expected = (encoder.heat(IMAGES[0], np.linspace(-1, 1, 24)) for encoder in (ours, library))
    np.testing.assert_allclose(heat.cells, expected.cells, atol=1e-4)
    assert (heat.cells.sum(), heat.box) == (pytest.approx(1), pytest.approx(expected.box))
    assert "tuned kernels" not in caplog.text


@pytest.mark.skipif(not kernels.uses_onednn(torch.device("cpu")), reason="the private operators are x86's")
@pytest.mark.parametrize(
    ("vision", "operator"), [(TINY_VIT, "_linear_pointwise"), (TINY_RESNET, "_convolution_pointwise")]
)
def test_a_changed_operator_is_caught_with_no_model_to_compare_with(tmp_path, monkeypatch, caplog, vision, operator):
    ours, library = both(tmp_path, monkeypatch, vision)
    expected, right = library.encode_images(IMAGES, "float32"), getattr(torch.ops.mkldnn, operator)
    monkeypatch.setattr(torch.ops.mkldnn, operator, lambda *arguments: 1.1 * right(*arguments))
    np.testing.assert_allclose(ours.encode_images(IMAGES, "float32"), expected, atol=1e-4)
    assert ours.heat(IMAGES[0], np.ones(24)).cells.sum() == pytest.approx(1)
    assert "in place of the tuned kernels" in caplog.text


@pytest.mark.parametrize("name", ["ViT-B/32", "RN50", "ViT-L/14"])
def test_the_weights_and_preprocessing_are_those_that_open_clip_names(name):
    spec = ModelSpec.parse(name)
    config, default = open_clip.get_pretrained_cfg(spec.architecture, "openai"), open_clip.transform.PreprocessCfg()
    assert (config["hf_hub"], config["quick_gelu"]) == (f"{spec.openai_repository}/", True)
    assert all(config[key] == getattr(default, key) for key in ("mean", "std", "interpolation", "resize_mode"))


@pytest.mark.slow
def test_the_default_model_keeps_its_fingerprint_and_imports_no_open_clip():
    program = """
import sys
from PIL import Image
from clipbias.encoding import names, pool, prompts
encoder = pool.shared_encoder(names.ModelSpec.parse(names.DEFAULT_MODEL))
encoder.heat(Image.new("RGB", (300, 200)), encoder.encode_images([Image.new("RGB", (300, 200))])[0])
encoder.encode_tokens(encoder.tokenize(prompts.templates_of("imagenet")[:1])[0])
print(encoder.fingerprint, {"open_clip", "torchvision", "timm"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "977bfff8f61c53e0 set()\n"
