"""From files to stored vectors, against loops that store nothing."""

import csv
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from PIL import Image

import clipbias_flows
from benchmarks.measuring import Wait, command, header, row, seconds, shared_data
from benchmarks.openvino_peer import openvino_loop
from benchmarks.release import released
from clipbias.encoding.names import DEFAULT_MODEL, ModelSpec
from clipbias.encoding.pool import EncoderPool

ARCHITECTURES = {"ViT-B/32": "ViT-B-32-quickgelu", "RN50": "RN50-quickgelu", "ViT-L/14": "ViT-L-14-quickgelu"}
COLUMNS = ("input", "model", "precision", "per second", "stock", "autocast", "x stock", "x autocast")
ROUNDS = 3
BATCH = 32

Loop = Callable[[Sequence[Any]], np.ndarray]


def main() -> None:
    data = shared_data()
    flickr = flickr_photos()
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


def first_use() -> Iterator[Wait]:
    """Whole commands in new processes, each on a new lake or with a new text, against the released commit's."""
    with tempfile.TemporaryDirectory() as scratch:
        source = _source(Path(scratch) / "one", flickr_photos()[:1])
        embeds, searches = ([], []), ([], [])
        for index in range(ROUNDS):
            for side, environment in enumerate((None, released())):
                run, lake = partial(command, environment=environment), Path(scratch) / f"lake-{index}-{side}"
                embeds[side].append(run("embed", source, "--lake", lake))
                searches[side].append(run("search", "--text", "a dog on a beach", "--lake", lake))
    for title, costs in (("a command's first photo", embeds), ("a search for a new text", searches)):
        ours, theirs = (sorted(side)[ROUNDS // 2] for side in costs)
        remark = f"{ours.gigabytes:.2f} GB against {theirs.gigabytes:.2f}"
        yield Wait(title, ours.seconds, "commit a3fef04", theirs.seconds, 2, remark)


def against_openvino() -> Iterator[Wait]:
    """Gives no row where OpenVINO is not installed."""
    if peer := openvino_loop(ARCHITECTURES[DEFAULT_MODEL]):
        yield race("ViT-B/32", DEFAULT_MODEL, flickr_photos()[:1024], "OpenVINO in bf16", peer, 1.3)


def race(title: str, model: str, photos: Sequence[Path], baseline: str, peer: Loop, target: float) -> Wait:
    ours = np.array(EncoderPool(ModelSpec.parse(model)).images([photo.read_bytes for photo in photos[:BATCH]]))
    apart = np.mean(np.linalg.norm(peer(photos[:BATCH]) - ours, axis=1) / np.linalg.norm(ours, axis=1))
    if not apart < 0.05:
        raise SystemExit(f"{title}: the vectors of {baseline} are {apart:.1%} from ours.")
    mine, theirs = _rates(model, "auto", photos, [peer], photos, ROUNDS)
    remark = f"{mine:.0f} photos a second against {theirs:.0f}; vectors {apart:.1%} apart"
    return Wait(
        f"{title} from {len(photos):,} files", len(photos) / mine, baseline, len(photos) / theirs, target, remark
    )


def compare(
    name: str, model: str, precision: str, inputs: Sequence[Any], baseline_size: int, rounds: int = ROUNDS
) -> None:
    """The slow baselines take an even sample of the inputs."""
    stock = open_clip_loop(ARCHITECTURES[model], "openai")
    peers = [stock, under_autocast(stock)]
    sample = inputs[:: len(inputs) // baseline_size][:baseline_size]
    for peer in peers:
        peer(sample[: 2 if rounds == 1 else BATCH])
    ours, plain, mixed = _rates(model, precision, inputs, peers, sample, rounds)
    row(name, model, precision, ours, plain, mixed, ours / plain, ours / mixed)


def flickr_photos() -> list[Path]:
    return sorted((shared_data() / "flickr8k/images").iterdir())


def open_clip_loop(architecture: str, tag: str | None = None) -> Loop:
    model, preprocess = open_clip.create_model_from_pretrained(architecture, tag)
    tokenizer = open_clip.get_tokenizer(architecture)
    model.eval()

    def encode(batch: Sequence[Any]) -> torch.Tensor:
        if isinstance(batch[0], Path):
            return model.encode_image(torch.stack([preprocess(Image.open(path)) for path in batch]))
        return model.encode_text(tokenizer(batch))

    return in_batches(encode)


def in_batches(encode: Callable[[Sequence[Any]], torch.Tensor]) -> Loop:
    @torch.no_grad()
    def loop(inputs: Sequence[Any]) -> np.ndarray:
        batches = (inputs[start : start + BATCH] for start in range(0, len(inputs), BATCH))
        return torch.cat([encode(batch) for batch in batches]).float().numpy()

    return loop


def under_autocast(loop: Loop) -> Loop:
    return torch.autocast("cpu", torch.bfloat16)(loop)


def _rates(
    model: str, precision: str, inputs: Sequence[Any], peers: Sequence[Loop], sample: Sequence[Any], rounds: int
) -> list[float]:
    """Inputs a second: `embed`'s, then each peer's on the sample. Rounds alternate, so noise falls on all alike."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        embed = partial(clipbias_flows.embed, model=model, precision=precision)
        embed(_source(folder / "warm", inputs[:4]), lake=folder / "warm-lake")
        source = _source(folder / "all", inputs)
        rates = [
            [len(inputs) / seconds(partial(embed, source, lake=folder / f"lake-{index}"))]
            + [len(sample) / seconds(partial(peer, sample)) for peer in peers]
            for index in range(rounds)
        ]
    return [statistics.median(side) for side in zip(*rates, strict=True)]


def _source(folder: Path, inputs: Sequence[Any]) -> Path:
    folder.mkdir()
    if isinstance(inputs[0], Path):
        for index, path in enumerate(inputs):
            shutil.copyfile(path, folder / f"{index}.jpg")
        return folder
    with (folder / "captions.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([caption] for caption in ["caption", *inputs])
    return folder / "captions.csv"
