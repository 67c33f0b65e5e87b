import numpy as np
import open_clip
import pytest
import torch
from support import TINY_RESNET, TINY_VIT, encoded, picture, save_tiny_model

from clipbias.encoding import kernels
from clipbias.encoding.attention import attend
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.open_clip_models import OpenClipEncoder
from clipbias.encoding.pool import EncoderPool
from clipbias.errors import ClipbiasError, UsageError

TEXTS = ["a nurse", "!", "a much longer caption about a pilot who lands a small plane on a beach", "word " * 200]
ARCHITECTURES = {
    "vit": {},
    "gelu": {"quick_gelu": False},
    "resnet": {"vision": TINY_RESNET},
    "unconverted": {"vision": TINY_VIT | {"pool_type": "avg"}, "preprocess": {"resize_mode": "squash"}},
}


def relative_error(ours, theirs):
    return np.max(np.linalg.norm(ours - theirs.numpy(), axis=1) / theirs.norm(dim=1).numpy())


@pytest.mark.parametrize("onednn", [True, False], ids=["this processor", "portable kernels"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_both_precisions_follow_open_clip(tmp_path, monkeypatch, architecture, onednn):
    if not onednn:  # The path of CUDA, Apple and Arm devices.
        monkeypatch.setattr(kernels, "uses_onednn", lambda device: False)
        monkeypatch.setattr("clipbias.encoding.networks.fastest_dtype", lambda device: torch.bfloat16)
    name = save_tiny_model(tmp_path, **ARCHITECTURES[architecture])
    model, _, preprocess = open_clip.create_model_and_transforms(f"local-dir:{name}")
    images = [picture(seed, size) for seed, size in enumerate([(200, 90), (77, 131), (32, 32), (9, 20), (65, 64)])]
    with torch.no_grad():
        image_vectors = model.eval().encode_image(torch.stack([preprocess(image) for image in images]))
        text_vectors = model.encode_text(open_clip.tokenize(TEXTS))
    encoder = OpenClipEncoder(ModelSpec.parse(name), "cpu")
    for precision, tolerance in (("float32", 1e-5), ("auto", 2e-2)):
        assert relative_error(encoder.encode_images(images, precision), image_vectors) < tolerance
        assert relative_error(encoder.encode_tokens(encoder.tokenize(TEXTS)[0], precision), text_vectors) < tolerance


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("length", [1, 16, 77, 196, 257])
def test_bfloat16_attention_follows_torchs_in_float32(length, causal):
    sides = torch.randn(3, 11, 12, length, 64, generator=torch.Generator().manual_seed(0)).bfloat16()
    sides[:2, 3, 5] += 5  # Logits of about 200 and -200, whose exponentials no float32 holds.
    sides[:2, 4, 0] += torch.tensor([5, -5])[:, None, None]
    exact = torch.nn.functional.scaled_dot_product_attention(*sides.float(), is_causal=causal)
    ours = attend(*sides, causal=causal).float()
    assert relative_error(ours.flatten(0, 1).numpy(), exact.transpose(1, 2).flatten(2).flatten(0, 1)) < 1e-2


def test_only_texts_past_the_context_are_flagged(tiny):
    texts = EncoderPool(ModelSpec.parse(tiny)).texts(["word " * count for count in (76, 1, 75, 300)])
    assert texts.token_counts.tolist() == [78, 3, 77, 302]
    assert texts.truncated.tolist() == [True, False, False, True]


def test_the_pool_keeps_order_and_the_callers_threads(tiny):
    pool, threads = EncoderPool(ModelSpec.parse(tiny), "float32"), torch.get_num_threads()
    images = [picture(seed) for seed in range(40)]
    files = [encoded(image) for image in images]
    results = pool.images([lambda data=data: data for data in [*files[:7], b"junk", *files[7:]]])
    assert results.pop(7) == "not an image in a known format"
    np.testing.assert_allclose(results, pool.encoder.encode_images(images, "float32"), atol=1e-5)
    texts = [f"{'long ' * (index * 7 % 60)}text {index}" for index in range(100)]
    direct = pool.encoder.encode_tokens(pool.encoder.tokenize(texts)[0], "float32")
    np.testing.assert_allclose(pool.texts(texts).vectors, direct, atol=1e-5)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_long_thin_image_is_cropped_in_little_memory(tiny, precision):
    assert OpenClipEncoder(ModelSpec.parse(tiny)).crop(picture(0, (1, 3_000_000)), precision).shape == (32, 32, 3)


def test_names_of_the_same_weights_share_a_key():
    names = ["ViT-B/32", "vit-b/32", "ViT-B-32:openai", "ViT-B-32-quickgelu:openai"]
    assert len({ModelSpec.parse(name).key for name in names}) == 1
    assert len({ModelSpec.parse(name).key for name in ["ViT-B/32", "ViT-B-32:laion2b_s34b_b79k", "RN50"]}) == 3
    with pytest.raises(UsageError, match="not a model name"):
        ModelSpec.parse("ViT-B-32")


def test_a_model_without_weights_is_refused_not_run_at_random(tmp_path):
    name = save_tiny_model(tmp_path)
    (tmp_path / "open_clip_model.safetensors").unlink()
    with pytest.raises(ClipbiasError, match="could not be loaded"):
        OpenClipEncoder(ModelSpec.parse(name))


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"state_dict": Touch()}, tmp_path / "weights.pt")
    with pytest.raises(ClipbiasError, match="could not be loaded"):
        OpenClipEncoder(ModelSpec.parse(f"RN50:{tmp_path / 'weights.pt'}"))
    assert not (tmp_path / "ran").exists()
