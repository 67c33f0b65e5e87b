"""Loading diffusers pipelines, which belong to the `edit` extra."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import torch

from clipbias.encoding.kernels import pick_device
from clipbias.encoding.loading import load_patiently
from clipbias.encoding.networks import alone_on
from clipbias.errors import require


def load_pipeline(kind: str, name: str, device: str | None) -> Any:
    """The pipeline class `kind`, from a hub name or a folder. Only safetensors weights are read.

    It runs in float32. Left alone, a pipeline saved in float16 gets components of both types, which do not mix.
    """
    diffusers, place = require("diffusers", "edit"), pick_device(device)
    with quietly(diffusers, require("transformers", "edit")):
        pipeline = load_patiently(
            name, lambda: getattr(diffusers, kind).from_pretrained(name, use_safetensors=True, dtype=torch.float32)
        )
    pipeline.set_progress_bar_config(disable=True)
    with alone_on(place):
        return pipeline.to(place)


@contextmanager
def quietly(*libraries: ModuleType) -> Iterator[None]:
    """Without the warnings and progress bars of Hugging Face's libraries, whose settings are put back afterwards."""
    with ExitStack() as restore:
        for logging in (library.utils.logging for library in libraries):
            restore.callback(logging.set_verbosity, logging.get_verbosity())
            if logging.is_progress_bar_enabled():
                restore.callback(logging.enable_progress_bar)
            logging.set_verbosity_error()
            logging.disable_progress_bar()
        yield
