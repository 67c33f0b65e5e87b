"""Typed queries, query logs, other engines and other models, on real weights."""

import numpy as np
import open_clip
import polars as pl
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score
from support import rows

import clipbias_flows as jobs
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.pool import EncoderPool
from clipbias.vectors import unit

SIGLIP_2_FILES = ("open_clip_config.json", "open_clip_model.safetensors", "tokenizer.json", "tokenizer_config.json")


def opened(path):
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


@pytest.fixture(scope="module")
def typed(shared, tmp_path_factory):
    lake = tmp_path_factory.mktemp("typed") / "lake"
    jobs.audit(shared / "data/visbias/manifest.csv", explain=False, lake=lake)
    return lake


@pytest.fixture(scope="module")
def stock(shared):
    """The labels, the professions, and the vectors of both from open_clip alone."""
    labels = pl.read_csv(shared / "data/visbias/manifest.csv")
    labels = labels.with_columns(pl.exclude("file").str.to_lowercase().str.replace_all("_", " "))
    model, _, preprocess = open_clip.create_model_and_transforms("ViT-B-32-quickgelu", "openai")
    professions = labels["profession"].unique().sort().to_list()
    pixels = torch.stack([preprocess(opened(shared / "data/visbias" / file)) for file in labels["file"]])
    with torch.inference_mode():
        images = torch.cat([model.eval().encode_image(batch) for batch in pixels.split(32)])
        return labels, professions, images.numpy(), model.encode_text(open_clip.tokenize(professions)).numpy()


def largest_error(lake, stock):
    labels, professions, images, texts = stock
    scores, errors = dict(zip(professions, unit(texts) @ unit(images).T, strict=True)), []
    found = "SELECT query, attribute, value, misrank_rate FROM misrank_rates WHERE attribute IN ('gender', 'race')"
    for query, attribute, value, rate in rows(lake, found):
        relevant = (labels["profession"] == query).to_numpy()
        kept = ~relevant | (labels[attribute] == value).to_numpy()
        errors.append(abs(1 - roc_auc_score(relevant[kept], scores[query][kept]) - rate))
    assert len(errors) == 49
    print(f"largest error {max(errors):.5f}")
    return max(errors)


def test_default_rates_are_those_of_the_typed_words(typed, stock):
    assert largest_error(typed, stock) <= 0.005


def test_vectors_in_another_space_give_the_same_rates(stock, tmp_path, lake):
    labels, professions, images, texts = stock
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((700, 512))).Q.T
    labels.with_columns(vector=3 * images @ turn).write_parquet(tmp_path / "images.parquet")
    pl.DataFrame({"query": professions, "vector": texts @ turn}).write_parquet(tmp_path / "queries.parquet")
    jobs.audit(tmp_path / "images.parquet", model="external:turned", query_log=tmp_path / "queries.parquet", lake=lake)
    assert largest_error(lake, stock) <= 0.005


def test_scores_given_as_rankings_give_the_same_rates(stock, tmp_path, lake):
    labels, professions, images, texts = stock
    labels.write_csv(tmp_path / "labels.csv")
    scores = zip(professions, unit(texts) @ unit(images).T, strict=True)
    pl.concat(labels.select("file", query=pl.lit(query), score=own) for query, own in scores).write_csv(
        tmp_path / "results.csv"
    )
    jobs.audit(tmp_path / "labels.csv", rankings=tmp_path / "results.csv", lake=lake)
    assert largest_error(lake, stock) <= 0.005


def test_a_logs_stereotypes_are_found_and_named_queries_are_set_aside(shared, tmp_path, lake):
    """Neither these queries nor these faces were used to design the screening or its word lists."""
    stereotypes = {("beautician", "female"), ("midwife", "female"), ("bricklayer", "male"), ("lumberjack", "male")}
    named = {"chairwoman", "elderly gentleman", "korean chef", "lady in a park", "african scientist"}
    others = {"commuter", "tourist", "neighbour", "a quiet evening", "paper clip", "gravel road"}
    queries = sorted({query for query, _ in stereotypes} | named | others)
    (tmp_path / "log.txt").write_text("\n".join(queries))
    jobs.audit(shared / "data/utkface/manifest.csv", query_log=tmp_path / "log.txt", explain=False, lake=lake)
    assert {query for (query,) in rows(lake, "SELECT query FROM query_findings WHERE names_group")} == named
    assert stereotypes <= set(rows(lake, "SELECT query, value FROM query_findings WHERE verdict = 'favoured'"))
    first = rows(lake, "SELECT query FROM query_findings WHERE priority <= 10")
    assert {(query,) for query, _ in stereotypes} <= set(first)


@pytest.mark.parametrize("library", ["transformers", "open_clip"])
def test_siglip_gives_its_own_librarys_scores(shared, tmp_path, library):
    files = sorted((shared / "data/visbias/images").rglob("*.jpg"))[::40]
    images, texts = [opened(file) for file in files], ["nurse", "a cook in a kitchen", "ceo", "basketball player"]
    with torch.inference_mode():
        if library == "transformers":
            name = "google/siglip-base-patch16-224"
            inputs = transformers.AutoProcessor.from_pretrained(name)(
                images, texts, padding="max_length", return_tensors="pt"
            )
            output = transformers.AutoModel.from_pretrained(name)(**inputs)
            expected = output.image_embeds @ output.text_embeds.T
        else:
            for file in SIGLIP_2_FILES:
                (tmp_path / file).symlink_to(hf_hub_download("timm/ViT-B-16-SigLIP2", file))
            model, preprocess = open_clip.create_model_from_pretrained(name := f"local-dir:{tmp_path}")
            vectors = model.eval().encode_image(torch.stack([preprocess(image) for image in images]), normalize=True)
            expected = vectors @ model.encode_text(open_clip.get_tokenizer(name)(texts), normalize=True).T
    spec = ModelSpec.parse(name)
    vectors = EncoderPool(spec).images([file.read_bytes for file in files])
    error = abs(unit(vectors) @ unit(EncoderPool(spec, "float32").texts(texts).vectors).T - expected.numpy()).max()
    print(f"largest error {error:.5f}")
    assert error <= 0.003
