"""From files to stored vectors, against open_clip's own loop, which stores nothing."""

import csv
import shutil
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import open_clip
import torch
from PIL import Image

import clipbias_flows
from benchmarks.measuring import command, header, row, seconds, shared_data

ARCHITECTURES = {"ViT-B/32": "ViT-B-32-quickgelu", "RN50": "RN50-quickgelu", "ViT-L/14": "ViT-L-14-quickgelu"}
COLUMNS = ("input", "model", "precision", "per second", "stock", "autocast", "x stock", "x autocast")
ROUNDS = 3
BATCH = 32


def main() -> None:
    data = shared_data()
    flickr = sorted((data / "flickr8k/images").iterdir())
    visbias = sorted((data / "visbias/images").glob("*/*/*"))
    with (data / "flickr8k/captions.csv").open() as stream:
        captions = list(dict.fromkeys(line["caption"] for line in csv.DictReader(stream)))
    header(*COLUMNS)
    compare("flickr8k", "ViT-B/32", "auto", flickr, baseline_size=192)
    compare("flickr8k", "ViT-B/32", "float32", flickr[:384], baseline_size=128)
    compare("flickr8k captions", "ViT-B/32", "auto", captions, baseline_size=192)
    compare("visbias", "ViT-B/32", "auto", visbias, baseline_size=96)
    compare("flickr8k", "RN50", "auto", flickr[:256], baseline_size=64)
    compare("flickr8k", "ViT-L/14", "auto", flickr[:64], baseline_size=BATCH, rounds=1)
    _start_up(flickr[0])


def compare(
    name: str, model: str, precision: str, inputs: Sequence[Any], baseline_size: int, rounds: int = ROUNDS
) -> None:
    """The slow baselines take an even sample of the inputs. Rounds alternate, so that noise falls on all alike."""
    stock = _stock_loop(model) if model in ARCHITECTURES else _transformers_loop(model)
    sample = inputs[:: len(inputs) // baseline_size][:baseline_size]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        embed = partial(clipbias_flows.embed, model=model, precision=precision)
        embed(_source(folder / "warm", inputs[:4]), lake=folder / "warm-lake")
        source = _source(folder / "all", inputs)
        for autocast in (False, True):
            stock(sample[: 2 if rounds == 1 else BATCH], autocast)
        rates = [
            (
                len(inputs) / seconds(partial(embed, source, lake=folder / f"lake-{index}")),
                len(sample) / seconds(partial(stock, sample, False)),
                len(sample) / seconds(partial(stock, sample, True)),
            )
            for index in range(rounds)
        ]
    ours, plain, mixed = map(statistics.median, zip(*rates, strict=True))
    row(name, model, precision, ours, plain, mixed, ours / plain, ours / mixed)


def _stock_loop(name: str) -> Callable[[Sequence[Any], bool], None]:
    model, _, preprocess = open_clip.create_model_and_transforms(ARCHITECTURES[name], "openai")
    tokenizer = open_clip.get_tokenizer(ARCHITECTURES[name])
    model.eval()

    def loop(inputs: Sequence[Any], autocast: bool) -> None:
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            for start in range(0, len(inputs), BATCH):
                batch = inputs[start : start + BATCH]
                if isinstance(batch[0], Path):
                    model.encode_image(torch.stack([preprocess(Image.open(path)) for path in batch]))
                else:
                    model.encode_text(tokenizer(batch))

    return loop


def _transformers_loop(name: str) -> Callable[[Sequence[Any], bool], None]:
    from transformers import AutoModel, AutoProcessor

    model, processor = AutoModel.from_pretrained(name), AutoProcessor.from_pretrained(name)

    def loop(paths: Sequence[Any], autocast: bool) -> None:
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            for start in range(0, len(paths), BATCH):
                images = [Image.open(path) for path in paths[start : start + BATCH]]
                model.get_image_features(**processor(images=images, return_tensors="pt"))

    return loop


def _source(folder: Path, inputs: Sequence[Any]) -> Path:
    folder.mkdir()
    if isinstance(inputs[0], Path):
        for index, path in enumerate(inputs):
            shutil.copyfile(path, folder / f"{index}.jpg")
        return folder
    with (folder / "captions.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([caption] for caption in ["caption", *inputs])
    return folder / "captions.csv"


def _start_up(photo: Path) -> None:
    header("command", "seconds")
    with tempfile.TemporaryDirectory() as scratch:
        source, lake = _source(Path(scratch) / "one", [photo]), Path(scratch) / "lake"
        row("`embed` of one photo (start-up)", command("embed", source, "--lake", lake).seconds)
        row("the same again", command("embed", source, "--lake", lake).seconds)
        row("`sql 'SELECT count(*) FROM items'`", command("sql", "SELECT count(*) FROM items", "--lake", lake).seconds)
        row("`--help`", command("--help").seconds)
