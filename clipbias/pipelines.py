"""Loading diffusers pipelines, which belong to the `edit` extra."""

from typing import Any

from clipbias.encoding.kernels import pick_device
from clipbias.errors import ClipbiasError, first_line, require


def load_pipeline(kind: str, name: str, device: str | None) -> Any:
    """The pipeline class `kind`, from a hub name or a folder. Only safetensors weights are read."""
    diffusers, place = require("diffusers", "edit"), pick_device(device)
    for library in (diffusers, require("transformers", "edit")):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()
    try:
        pipeline = getattr(diffusers, kind).from_pretrained(name, use_safetensors=True)
    except Exception as error:  # The hub and each component's loader have their own types.
        raise ClipbiasError(f"Pipeline {name} could not be loaded: {first_line(error)}") from error
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(place)
