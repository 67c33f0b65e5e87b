"""Loads a model from the hub or a disk: quietly, again if the network failed, and with the real cause if it cannot."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import huggingface_hub

from clipbias.errors import ClipbiasError, first_line

Loaded = TypeVar("Loaded")

_WEIGHTS = "open_clip_model.safetensors"
_PAUSES_SECONDS = (1, 4)
_TRY_LATER = (408, 429)


def load_patiently(name: str, load: Callable[[], Loaded]) -> Loaded:
    pauses = list(_PAUSES_SECONDS)
    while True:
        try:
            with _silenced("open_clip"), _silenced("transformers"):
                return load()
        except ClipbiasError:
            raise
        except Exception as error:  # The hub, the checkpoint readers and each library have their own types.
            request = next((cause for cause in _causes(error) if _is_failed_request(cause)), None)
            if request is None:
                raise ClipbiasError(f"Model {name} could not be loaded: {first_line(error)}") from None
            status = getattr(getattr(request, "response", None), "status_code", None)
            message = f"Model {name} could not be downloaded: {first_line(request).rstrip('.')}."
            if status is not None and status < 500 and status not in _TRY_LATER:
                raise ClipbiasError(f"{message} Check its name, or name a folder that holds it.") from None
            if not pauses:
                # The cause tells a scheduler that the job is worth another try.
                raise ClipbiasError(f"{message} Check the network, or name a folder that holds it.") from request
        time.sleep(pauses.pop(0))


def open_clip_weights(repository: str) -> str:
    """The file of a hub repository's weights. The hub is asked only if they are not here yet."""
    cached = huggingface_hub.try_to_load_from_cache(repository, _WEIGHTS)
    return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, _WEIGHTS)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """open_clip and transformers wrap a failed request in errors that read as a missing file."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _is_failed_request(error: BaseException) -> bool:
    families = {kind.__module__.partition(".")[0] for kind in type(error).__mro__}
    return isinstance(error, ConnectionError | TimeoutError) or bool(families & {"httpx", "httpx2", "urllib"})


@contextmanager
def _silenced(library: str) -> Iterator[None]:
    """Its failures also come back as exceptions, which are reported once."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
