"""The maps were designed on photos from PACS and VisBias, so these are from Flickr8k."""

from itertools import combinations, product

import numpy as np
import polars as pl
import pytest
from PIL import Image

import clipbias_flows as jobs


def first_photo_of(name, folder):
    """The first that four of its five captions call so."""
    naming = pl.read_csv(folder / "captions.csv").filter(pl.col("caption").str.contains(rf"(?i)\b{name}\b"))
    return Image.open(folder / naming.filter(pl.len().over("file") >= 4)["file"].min())


@pytest.mark.parametrize("model", ["ViT-B/32", "RN50"])
def test_grad_cam_falls_on_the_named_half(shared, tmp_path, lake, model):
    photos = {name: first_photo_of(name, shared / "data/flickr8k") for name in ("dog", "bike", "baby", "horse")}
    weights = {"imagenet": [], "{}": []}
    for names in combinations(photos, 2):
        both = Image.new("RGB", (224, 224))
        for side, name in enumerate(names):
            both.paste(photos[name].resize((112, 224)), (112 * side, 0))
        both.save(tmp_path / "both.png")
        for (side, name), prompt in product(enumerate(names), weights):
            heat = jobs.explain(tmp_path / "both.png", query=name, prompt=prompt, model=model, lake=lake).heat
            weights[prompt].append(np.repeat(heat.sum(0), 2).reshape(2, -1)[side].sum() / 2)
    print({prompt: (min(own), np.mean(own), np.mean(np.array(own) > 0.5)) for prompt, own in weights.items()})
    assert min(weights["imagenet"]) > 0.5 and np.mean(weights["imagenet"]) > 0.75
    assert np.mean(weights["{}"]) > 0.75
