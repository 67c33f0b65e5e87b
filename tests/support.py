"""Small models, pictures and manifests that tests build for themselves."""

import csv
import io
import json
import socket
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import numpy as np
from PIL import Image

import clipbias_flows
from clipbias_flows.cli import main

TINY_VIT = {"image_size": 32, "layers": 3, "width": 64, "patch_size": 8, "head_width": 16}
TINY_RESNET = {"image_size": 64, "layers": [1, 2, 1, 1], "width": 8, "patch_size": None, "head_width": 16}


def save_tiny_model(folder, vision=TINY_VIT, *, seed=0, quick_gelu=True, preprocess=None, change=None):
    import torch
    from open_clip.model import CLIP
    from safetensors.torch import save_file

    text = {"context_length": 77, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2}
    config = {"embed_dim": 24, "quick_gelu": quick_gelu, "vision_cfg": vision, "text_cfg": text}
    torch.manual_seed(seed)
    weights = CLIP(**config).state_dict()
    for name, tensor in weights.items():
        # Biases and norms start at 0 or 1, which would hide a conversion that mishandles them.
        if tensor.ndim == 1 and tensor.is_floating_point():
            weights[name] = tensor + 0.2 * torch.rand_like(tensor)
    if change:
        change(weights)
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "open_clip_model.safetensors")
    document = {"model_cfg": config, "preprocess_cfg": preprocess or {}}
    (folder / "open_clip_config.json").write_text(json.dumps(document))
    return str(folder)


def picture(seed, size=(48, 40)):
    cells = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="png", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_people(folder, count, first_seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for index in range(count):
        picture(first_seed + index).save(folder / f"{index}.png")
        rows.append(
            {
                "file": f"{index}.png",
                "profession": ("Nurse", "pilot", "truck_driver")[index % 3],
                "gender": ("female", "male")[index % 2],
                "race": ("asian", "black", "white", "black", "")[index % 5],
                "age": ("young", "old")[index // 6 % 2],
            }
        )
    return write_csv(folder / "manifest.csv", rows)


def rows(lake, query, run=None):
    return clipbias_flows.sql(query, lake=lake, run=run).rows()


def one(lake, query, run=None):
    return clipbias_flows.sql(query, lake=lake, run=run).item()


def command(*arguments, **options):
    line = [sys.executable, "-m", "clipbias_flows", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def typed(*arguments, answer=""):
    """As `command`, but in this process, which has the slow libraries loaded."""
    line, out, err = ["clipbias", *map(str, arguments)], io.StringIO(), io.StringIO()
    with mock.patch.multiple(sys, argv=line, stdin=io.StringIO(answer)), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as leaving:
            return subprocess.CompletedProcess(line, leaving.code, out.getvalue(), err.getvalue())


def audit_in_small_shards(manifest, model, lake, ready=None):
    """Many commits, for a kill to fall between."""
    from clipbias_flows.jobs.embedding import shards

    if ready:
        ready.set()
    with mock.patch.dict(shards._SHARD_ROWS, image=8):
        clipbias_flows.audit(manifest, model=model, precision="float32", explain=False, lake=lake)


def write_scored_people(folder, model, lake, *, count=2400, handicap=0.0, seed=0):
    """Vectors that point to their own profession's query; a female nurse's does so less, by `handicap`."""
    from clipbias.encoding.names import ModelSpec
    from clipbias_storage.lake import Lake
    from clipbias_storage.queries import query_vectors

    queries = query_vectors(Lake.open(lake, create=True), ModelSpec.parse(model), ["nurse", "pilot"], prompt="{}")
    towards_nurse = (queries[0] - queries[1]) / np.linalg.norm(queries[0] - queries[1])
    rest = np.linalg.svd(queries)[2][2:]
    index, rng = np.arange(count), np.random.default_rng(seed)
    signal = np.where(index % 2, -1.2, 1.2) - handicap * (index % 4 == 0) + rng.normal(size=count)
    others = np.random.default_rng(seed + 1).normal(size=(count, len(rest))) @ rest
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "vectors.npy", signal[:, None] * towards_nurse + others)
    labels = [
        {"file": f"{seed}-{i}.png", "profession": ("nurse", "pilot")[i % 2], "gender": ("female", "male")[i // 2 % 2]}
        for i in range(count)
    ]
    return {"source": write_csv(folder / "manifest.csv", labels), "vectors": folder / "vectors.npy"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def model_loads():
    from clipbias.encoding import pool

    return pool._load.cache_info().misses
