"""Each kind of model against its own library, on tiny random weights."""

import json
import shutil
import string
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
import transformers
from support import picture, save_tiny_model

from clipbias.encoding import kernels, networks
from clipbias.encoding.names import OWN_PREPROCESSING, ModelSpec
from clipbias.encoding.open_clip_models import OpenClipEncoder, checkpoint_preprocessing
from clipbias.encoding.own import own_model
from clipbias.encoding.pool import EncoderPool, shared_encoder
from clipbias.errors import ClipbiasError, UsageError
from clipbias.vectors import unit
from clipbias_flows.pages.pictures import with_heat
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors

TEXTS = ["a nurse", "x", "a pilot who lands a small plane on a beach"]
IMAGES = [picture(seed, size) for seed, size in enumerate([(200, 90), (77, 131), (32, 32), (3, 20)])]
SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2}


def save_transformers_model(folder, kind):
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[])
    text = SIZES | {"vocab_size": 54, "max_position_embeddings": 40, "bos_token_id": 52, "eos_token_id": 53}
    vision, square = SIZES | {"image_size": 32, "patch_size": 8}, {"height": 32, "width": 32}
    name, options = {
        "clip": ("CLIP", {"size": {"shortest_edge": 32}, "crop_size": square}),
        "siglip": ("Siglip", {"size": square}),
        "siglip2": ("Siglip2", {"patch_size": 8, "max_num_patches": 16}),
    }[kind]
    if kind == "siglip":
        tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_input_names=["input_ids"])
    torch.manual_seed(0)
    model = getattr(transformers, f"{name}Model")(
        getattr(transformers, f"{name}Config")(text_config=text, vision_config=vision)
    )
    with torch.no_grad():
        for weight in model.parameters():  # Biases and norms start at 0 or 1, which would hide their misuse.
            weight += 0.05 * torch.randn_like(weight)
    processor = getattr(transformers, f"{name}ImageProcessor")(**options)
    for part in (model, tokenizer, processor):
        part.save_pretrained(folder)
    with torch.no_grad():
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        tokens = tokenizer(TEXTS, padding="max_length", truncation=True, max_length=40, return_tensors="pt")
        output = model.eval()(**tokens, **processor(IMAGES, return_tensors="pt"))
    return (output.image_embeds @ output.text_embeds.T).numpy()


def scores(name, precision="float32"):
    pool = EncoderPool(ModelSpec.parse(str(name)), precision)
    return unit(pool.encoder.encode_images(IMAGES, precision)) @ unit(pool.texts(TEXTS).vectors).T


@pytest.mark.parametrize("kind", ["clip", "siglip", "siglip2"])
def test_transformers_models_give_their_own_scores(tmp_path, kind, caplog):
    expected = save_transformers_model(tmp_path, kind)
    np.testing.assert_allclose(scores(tmp_path), expected, atol=1e-5)
    np.testing.assert_allclose(scores(tmp_path, "auto"), expected, atol=2e-2)
    assert "tuned kernels" not in caplog.text
    heat = shared_encoder(ModelSpec.parse(str(tmp_path))).heat(IMAGES[0], np.ones(512 if kind == "clip" else 32))
    boxes = {"clip": pytest.approx((0.275, 0, 0.725, 1), abs=0.01), "siglip": (0, 0, 1, 1), "siglip2": None}
    assert (heat and heat.box) == boxes[kind]


def test_a_sentence_transformers_folder_is_its_clip(tmp_path):
    expected = save_transformers_model(tmp_path / "0_CLIPModel", "clip")
    steps = [{"idx": 0, "name": "0", "path": "0_CLIPModel", "type": "sentence_transformers.models.CLIPModel"}]
    (tmp_path / "modules.json").write_text(json.dumps(steps))
    np.testing.assert_allclose(scores(tmp_path), expected, atol=1e-5)
    steps.append({"idx": 1, "name": "1", "path": "1_Dense", "type": "sentence_transformers.models.Dense"})
    (tmp_path / "modules.json").write_text(json.dumps(steps))
    with pytest.raises(ClipbiasError, match="Dense"):
        scores(tmp_path)


def test_a_folders_own_code_is_never_run_and_missing_parts_are_named(tmp_path):
    expected = save_transformers_model(tmp_path, "clip")
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "code.Config", "AutoModel": "code.Model"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    np.testing.assert_allclose(scores(tmp_path), expected, atol=1e-5)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ClipbiasError, match="tokenizer"):
        scores(tmp_path)
    config["text_config"]["num_hidden_layers"] = 4
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ClipbiasError, match="lack 16 tensors"):
        scores(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "custom"}))
    with pytest.raises(ClipbiasError, match="only CLIP, SigLIP"):
        scores(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_query_limit_is_the_models_own(tmp_path, lake, tiny):
    save_transformers_model(tmp_path / "model", "clip")
    opened, short = Lake.open(lake, create=True), ModelSpec.parse(str(tmp_path / "model"))
    assert query_vectors(opened, ModelSpec.parse(tiny), ["a " * 75], prompt="{}").shape == (1, 24)
    assert query_vectors(opened, short, ["a " * 38], prompt="{}").shape == (1, 512)
    with pytest.raises(ClipbiasError, match="over 40 tokens long with its template"):
        query_vectors(opened, short, ["a " * 38], prompt="a {}")


def test_each_prompt_has_its_own_vectors(lake, tiny):
    opened, spec = Lake.open(lake, create=True), ModelSpec.parse(tiny)
    for prompt, text in (("{}", "{nurse}"), ("a photo of {}", "a photo of {nurse}")) * 2:
        direct = unit(EncoderPool(spec, "float32").texts([text]).vectors)
        np.testing.assert_allclose(query_vectors(opened, spec, ["{nurse}"], prompt=prompt), direct, atol=1e-6)
    with pytest.raises(UsageError, match="no place for the query"):
        query_vectors(opened, spec, ["nurse"], prompt="a photo")


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_a_changed_operator_leaves_the_stock_forward_pass(tiny, monkeypatch, caplog, fault):
    expected, linear = (
        OpenClipEncoder(ModelSpec.parse(tiny)).encode_images(IMAGES, "float32"),
        kernels.PackedLinear.__call__,
    )
    broken = {
        "missing": lambda self, x: torch.ops.mkldnn._no_such_operator(x),
        "wrong": lambda self, x: -linear(self, x),
    }
    monkeypatch.setattr(kernels.PackedLinear, "__call__", broken[fault])
    encoder = OpenClipEncoder(ModelSpec.parse(tiny))
    np.testing.assert_allclose(encoder.encode_images(IMAGES, "float32"), expected, atol=1e-4)
    np.testing.assert_allclose(encoder.encode_images(IMAGES, "auto"), expected, atol=0.05)
    assert encoder.arithmetic("image", "auto") == "float32"
    assert "in place of the tuned kernels" in caplog.text


def test_one_thread_at_a_time_uses_an_accelerator():
    def is_free():
        if free := networks._accelerator.acquire(blocking=False):
            networks._accelerator.release()
        return free

    with ThreadPoolExecutor(1) as other:
        for device, free in (("cpu", True), ("mps", False), ("cuda", False)):
            with networks.alone_on(torch.device(device)):
                assert other.submit(is_free).result() == free
    assert torch.backends.cudnn.allow_tf32


def test_a_checkpoint_takes_its_architectures_preprocessing(tmp_path):
    openai = checkpoint_preprocessing("ViT-B-32", None)
    for architecture in {name for name, _ in open_clip.list_pretrained()}:
        assert (checkpoint_preprocessing(architecture, None) != openai) == bool(OWN_PREPROCESSING.search(architecture))
    assert checkpoint_preprocessing("ViT-L-14", "laion2b_s32b_b82k")["mean"] == (0.5, 0.5, 0.5)
    assert checkpoint_preprocessing("ViT-B-16-SigLIP", "openai") == openai
    with pytest.raises(UsageError, match="no tag 'webly'"):
        checkpoint_preprocessing("ViT-B-16-SigLIP", "webly")
    (file := tmp_path / "weights.pt").write_bytes(b"weights")
    keys = [ModelSpec.parse(f"{name}:{file}{tag}").key for name in ("RN50", "MobileCLIP-S1") for tag in ("", "@openai")]
    assert keys[0] == keys[1] == "rn50_5cbde8c873"
    assert keys[2] != keys[3] == "mobileclip_s1_1485433b98"


def test_a_checkpoint_is_run_with_that_preprocessing(tiny, monkeypatch):
    config = json.loads(Path(tiny, "open_clip_config.json").read_text())
    published = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5), "interpolation": "bilinear", "resize_mode": "squash"}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny-CLIPA", config["model_cfg"])
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny-CLIPA", {"web": published})
    encoder = OpenClipEncoder(ModelSpec.parse(f"Tiny-CLIPA:{tiny}/open_clip_model.safetensors"))
    assert published.items() <= encoder.model.visual.preprocess_cfg.items()


def test_a_folder_is_one_model_whatever_a_file_manager_leaves_there(tmp_path):
    name = save_tiny_model(tmp_path)
    key = ModelSpec.parse(name).key
    for litter in (".DS_Store", "._open_clip_model.safetensors", "Thumbs.db", "desktop.ini"):
        (tmp_path / litter).write_bytes(b"\0")
    assert ModelSpec.parse(name).key == key
    assert ModelSpec.parse(name).former_key not in (key, None)
    assert OpenClipEncoder(ModelSpec.parse(name)).context_length == 77
    shutil.copy(tmp_path / "open_clip_model.safetensors", tmp_path / "epoch_9.safetensors")
    with pytest.raises(ClipbiasError, match=r"several checkpoints \(epoch_9"):
        OpenClipEncoder(ModelSpec.parse(name))


@pytest.mark.parametrize(
    ("mode", "box"), [("shortest", (0.25, 0, 0.75, 1)), ("squash", (0, 0, 1, 1)), ("longest", (0, -0.5, 1, 1.5))]
)
def test_grad_cam_is_drawn_on_what_the_model_sees(tmp_path, mode, box):
    encoder = OpenClipEncoder(ModelSpec.parse(save_tiny_model(tmp_path, preprocess={"resize_mode": mode})))
    image = picture(0, (400, 200))
    assert encoder.heat(image, np.ones(24)).box == pytest.approx(box)
    drawn = with_heat(image, np.zeros((4, 4)), box).convert("L").resize((32, 32))
    seen = encoder.crop(image) @ np.array([0.299, 0.587, 0.114])
    assert np.abs(np.asarray(drawn) / 0.75 - seen).mean() < 6


class Colours:
    def __init__(self, shift=0.0):
        self.shift = shift

    def encode_images(self, images):
        return [np.asarray(image).mean((0, 1)) for image in images]

    def encode_texts(self, texts):
        return torch.tensor([[len(text), self.shift, 1.0] for text in texts], requires_grad=True)


def test_a_users_own_object_is_a_model_until_it_changes():
    name = own_model("colours", Colours())
    expected = unit(Colours().encode_images(IMAGES)) @ unit([[len(text), 0, 1] for text in TEXTS]).T
    np.testing.assert_allclose(scores(name), expected, atol=1e-6)
    assert own_model("colours", Colours()) == name != own_model("colours", Colours(0.5))
    with pytest.raises(ClipbiasError, match="own_model"):
        scores("python:colours@0")
    with pytest.raises(UsageError, match="encode_images"):
        own_model("nothing", object())
