"""What a `--model` value means, worked out without loading torch."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from clipbias.errors import UsageError

DEFAULT_MODEL = "ViT-B/32"
DEFAULT_JUDGE = "RN50"
PRECISIONS = ("auto", "float32")

_OPENAI_ARCHITECTURES = {"vit-b/32": "ViT-B-32", "rn50": "RN50", "vit-l/14": "ViT-L-14"}
_DIMENSIONS = {"ViT-B-32": 512, "ViT-B-16": 512, "RN50": 1024, "ViT-L-14": 768}


@dataclass(frozen=True)
class ModelSpec:
    """A model as the user named it, and as open_clip loads it."""

    name: str
    architecture: str
    weights: str | None
    key: str
    """Equal for two names of the same weights and activation; safe in a file name."""

    @property
    def dim(self) -> int | None:
        """The length of its vectors, where that is known without loading it."""
        return _DIMENSIONS.get(self.architecture.removesuffix("-quickgelu"))

    @classmethod
    def parse(cls, name: str) -> "ModelSpec":
        architecture, _, weights = name.strip().partition(":")
        if not weights and architecture.lower() in _OPENAI_ARCHITECTURES:
            architecture, weights = _OPENAI_ARCHITECTURES[architecture.lower()], "openai"
        elif architecture == "local-dir" or Path(name).is_dir():
            folder = Path(name.removeprefix("local-dir:")).expanduser().resolve()
            files = sorted(path for path in folder.glob("*") if path.is_file())
            return cls(name, f"local-dir:{folder}", None, _key("local", _digest(files)))
        if not weights:
            raise UsageError(
                f"{name!r} is not a model name. Use ViT-B/32, RN50, ViT-L/14, ARCHITECTURE:TAG, "
                "ARCHITECTURE:CHECKPOINT_FILE, hf-hub:REPOSITORY or an open_clip model folder."
            )
        if architecture == "hf-hub":
            return cls(name, name.strip(), None, _key("hub", weights))
        architecture = architecture.replace("/", "-")
        checkpoint = Path(weights).expanduser()
        if checkpoint.is_file():
            return cls(name, architecture, str(checkpoint.resolve()), _key(architecture, _digest([checkpoint])))
        # A tag fixes its own activation, so the suffix adds nothing to the identity.
        tag = weights.lower().replace("-", "_")
        return cls(name, architecture, weights, _key(architecture.removesuffix("-quickgelu"), tag))


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise UsageError(f"Precision {precision!r} is unknown. Use {' or '.join(PRECISIONS)}.")


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _key(family: str, weights: str) -> str:
    readable = re.sub(r"[^a-z0-9]+", "_", family.lower())[:40]
    return f"{readable}_{hashlib.sha256(f'{family}:{weights}'.encode()).hexdigest()[:10]}"
