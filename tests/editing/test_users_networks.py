"""Networks as their users have them saved."""

import argparse
from pathlib import Path

import pytest
import torch
from open_clip.coca_model import CoCa
from open_clip.model import CLIP, set_model_preprocess_cfg
from support import picture
from tiny_pipelines import save_tiny_pix2pix, save_tiny_stylegan, save_tiny_unclip

from clipbias.editing.editor import Recipe
from clipbias.editing.losses import LossNetworks
from clipbias.editing.pix2pix import InstructPix2Pix
from clipbias.editing.stylegan2 import StyleGAN2
from clipbias.errors import ClipbiasError
from clipbias.likelihood.unclip import UnCLIP

CPU = torch.device("cpu")
TEXT = {"context_length": 8, "vocab_size": 16, "width": 16, "heads": 2, "layers": 1}
VISION = {"layers": 1, "width": 16, "head_width": 8, "patch_size": 8}


def test_a_checkpoint_may_hold_its_trainers_options_but_no_other_object(tmp_path):
    weights = torch.load(save_tiny_stylegan(tmp_path / "g.pt"))
    torch.save(weights | {"args": argparse.Namespace(size=16)}, tmp_path / "g.pt")
    assert StyleGAN2.load(tmp_path / "g.pt", CPU).sample(0).isfinite().all()
    torch.save(weights | {"args": Path("data")}, tmp_path / "g.pt")
    with pytest.raises(ClipbiasError, match="plain tensors"):
        StyleGAN2.load(tmp_path / "g.pt", CPU)


@pytest.mark.parametrize("kind", ["coca", "not square"])
def test_the_clip_loss_takes_any_open_clip_model(kind, tmp_path):
    size = (32, 32) if kind == "coca" else (32, 16)
    if kind == "coca":
        vision = VISION | {"image_size": 32, "attentional_pool": True, "attn_pooler_heads": 2, "output_tokens": True}
        model = CoCa(16, TEXT, TEXT | {"embed_cls": True, "output_tokens": True}, vision)
    else:
        model = CLIP(16, VISION | {"image_size": size}, TEXT)
    set_model_preprocess_cfg(model, {"size": size, "mean": (0.5,) * 3, "std": (0.5,) * 3})
    pixels = torch.rand(1, 3, 40, 40, requires_grad=True)
    vector = LossNetworks(model, tmp_path, CPU).clip_vector(pixels)
    assert vector.shape == (1, 16) and torch.autograd.grad(vector[0, 0], pixels)[0].any()


def test_pipelines_saved_in_float16_run_and_leave_the_libraries_settings(tmp_path):
    diffusers = pytest.importorskip("diffusers")
    for save in (save_tiny_pix2pix, save_tiny_unclip):
        pipeline = diffusers.DiffusionPipeline.from_pretrained(save(tmp_path / "full"))
        pipeline.to(torch.float16).save_pretrained(tmp_path / save.__name__)
    verbosity = diffusers.utils.logging.get_verbosity()
    editor = InstructPix2Pix(str(tmp_path / "save_tiny_pix2pix"), 2, "cpu")
    assert editor.render(editor.edit(editor.original(picture(0)), "nurse", Recipe(), 0)).isfinite().all()
    assert UnCLIP(str(tmp_path / "save_tiny_unclip"), 2, "cpu").vary(picture(0), 0).size == (16, 16)
    assert diffusers.utils.logging.get_verbosity() == verbosity and diffusers.utils.logging.is_progress_bar_enabled()
