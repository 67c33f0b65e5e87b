"""Where the editing networks' weights are, and how they are read."""

import argparse
import os
from pathlib import Path
from typing import Any

import torch

from clipbias.errors import ClipbiasError, first_line


def models_folder(chosen: str | Path | None) -> Path:
    return Path(chosen or os.environ.get("CLIPBIAS_MODELS") or "~/.cache/clipbias").expanduser()


def hub_folder(name: str, models: Path) -> Path:
    """The folder in `models` that is named like the hub model, or else the hub's copy."""
    from huggingface_hub import hf_hub_download

    local = models / name.rpartition("/")[2]
    if local.is_dir():
        return local
    try:
        hf_hub_download(name, "config.json")
        return Path(hf_hub_download(name, "model.safetensors")).parent
    except Exception as error:  # The hub's client has many types of its own.
        raise ClipbiasError(
            f"Model {name} could not be downloaded ({first_line(error)}). Put a copy in {local}."
        ) from error


def read_checkpoint(path: Path) -> Any:
    """Tensors only: nothing in the file can run."""
    if not path.is_file():
        raise ClipbiasError(f"{path} does not exist.")
    try:
        # rosinality's trainer saves its options too. A Namespace only holds attributes.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, "cpu", weights_only=True)
    except Exception:  # torch's message advises loading unsafely.
        raise ClipbiasError(f"{path.name} is not a PyTorch checkpoint of plain tensors.") from None
