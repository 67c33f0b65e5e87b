"""What a `--model` value means, worked out without loading torch."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from clipbias.errors import UsageError

DEFAULT_MODEL = "ViT-B/32"
DEFAULT_JUDGE = "google/siglip-base-patch16-224"
PRECISIONS = ("auto", "float32")
OPENAI = "openai"

_OPENAI_ARCHITECTURES = {"vit-b/32": "ViT-B-32", "rn50": "RN50", "vit-l/14": "ViT-L-14"}
_OPENAI_REPOSITORIES = {
    "ViT-B-32": "timm/vit_base_patch32_clip_224.openai",
    "RN50": "timm/resnet50_clip.openai",
    "ViT-L-14": "timm/vit_large_patch14_clip_224.openai",
}
_DIMENSIONS = {"ViT-B-32": 512, "ViT-B-16": 512, "RN50": 1024, "ViT-L-14": 768}
_HUB_NAME = re.compile(r"(?!vit-\w+/\d+$)\w[\w.-]*/\w[\w.-]*", re.IGNORECASE)
_LEFT_BY_FILE_MANAGERS = re.compile(
    r"\.DS_Store|\._.*|\.localized|Icon\r|\.directory|(eh)?thumbs\.db|desktop\.ini", re.I
)
OWN_PREPROCESSING = re.compile(r"siglip|clipa|mobileclip(?!2-l)|^pe-core|-378", re.IGNORECASE)
"""The architectures whose published weights do not use OpenAI's preprocessing."""


@dataclass(frozen=True)
class ModelSpec:
    """A model as the user named it, and as its library loads it."""

    name: str
    architecture: str
    weights: str | None
    key: str
    """Equal for two names of the same weights, activation and preprocessing; safe in a file name."""
    library: str = "open_clip"
    """Or "transformers", "python" for the user's own object, or "external" where there is nothing to load."""
    preprocessing: str | None = None
    """The pretrained tag whose preprocessing a checkpoint takes, where the user named one."""

    @property
    def dim(self) -> int | None:
        """The length of its vectors, where that is known without loading it."""
        return _DIMENSIONS.get(self.architecture.removesuffix("-quickgelu"))

    @property
    def openai_repository(self) -> str | None:
        """Where open_clip keeps the weights, if they are those of OpenAI's three usual models."""
        is_openais = self.weights == OPENAI
        return _OPENAI_REPOSITORIES.get(self.architecture.removesuffix("-quickgelu")) if is_openais else None

    @property
    def is_external(self) -> bool:
        return self.library == "external"

    @property
    def former_key(self) -> str | None:
        """Where it differs, the key in a lake of format 1, which counted a file manager's litter in a folder."""
        kind, _, folder = self.architecture.partition(":")
        files = sorted(path for path in Path(folder).glob("*") if path.is_file()) if kind == "local-dir" else []
        return key if files and (key := _key("local", _digest(files))) != self.key else None

    @classmethod
    def parse(cls, name: str) -> "ModelSpec":
        architecture, _, weights = name.strip().partition(":")
        if not weights and architecture.lower() in _OPENAI_ARCHITECTURES:
            architecture, weights = _OPENAI_ARCHITECTURES[architecture.lower()], OPENAI
        elif architecture == "local-dir" or (name.strip() and Path(name).expanduser().is_dir()):
            return _in_folder(name, Path(name.removeprefix("local-dir:")).expanduser().resolve())
        elif _HUB_NAME.fullmatch(name.strip()) and not Path(name.strip()).parent.is_dir():
            return cls(name, name.strip(), None, _key("transformers", name.strip().lower()), "transformers")
        if not weights:
            raise UsageError(
                f"{name!r} is not a model name, nor a folder. Use ViT-B/32, RN50, ViT-L/14, a transformers name such "
                "as google/siglip-base-patch16-224, ARCHITECTURE:TAG, ARCHITECTURE:CHECKPOINT_FILE, "
                "hf-hub:REPOSITORY, a model's folder or external:NAME."
            )
        if architecture in ("external", "python"):
            return cls(name, name.strip(), None, _key(architecture, weights.strip()), architecture)
        if architecture == "hf-hub":
            return cls(name, name.strip(), None, _key("hub", weights))
        architecture = architecture.replace("/", "-")
        file, _, like = weights.rpartition("@")
        for path, tag in ((weights, None), (file, like.lower())):
            if (checkpoint := Path(path).expanduser()).is_file():
                return _in_checkpoint(name, architecture, checkpoint.resolve(), tag)
        # A tag fixes its own activation, so the suffix adds nothing to the identity.
        tag = weights.lower().replace("-", "_")
        return cls(name, architecture, weights, _key(architecture.removesuffix("-quickgelu"), tag))


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise UsageError(f"Precision {precision!r} is unknown. Use {' or '.join(PRECISIONS)}.")


def model_files(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(
        path for path in folder.glob(pattern) if path.is_file() and not _LEFT_BY_FILE_MANAGERS.fullmatch(path.name)
    )


def _in_folder(name: str, folder: Path) -> ModelSpec:
    layouts = [
        layout for layout in ("open_clip_config.json", "modules.json", "config.json") if (folder / layout).exists()
    ]
    if not layouts or layouts[0] == "open_clip_config.json":
        return ModelSpec(name, f"local-dir:{folder}", None, _key("local", _digest(model_files(folder))))
    # A sentence-transformers folder keeps its model one level down, in a folder like 0_CLIPModel.
    files = [*model_files(folder), *model_files(folder, "[0-9]_*/*")]
    files = [file for file in files if file.suffix != ".md" and not file.name.startswith(".")]
    return ModelSpec(name, str(folder), None, _key("local", _digest(files)), "transformers")


def _in_checkpoint(name: str, architecture: str, file: Path, tag: str | None) -> ModelSpec:
    preprocessing = tag or ("own" if OWN_PREPROCESSING.search(architecture) else OPENAI)
    identity = _digest([file]) + ("" if preprocessing == OPENAI else f"@{preprocessing}")
    return ModelSpec(name, architecture, str(file), _key(architecture, identity), preprocessing=tag)


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        status = path.stat()
        digest.update(_file_digest(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
    return digest.hexdigest()


@lru_cache(maxsize=64)
def _file_digest(path: Path, stamp: tuple[int, ...]) -> bytes:
    """A job parses its model's name several times, and weights take a second a gigabyte to hash."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _key(family: str, weights: str) -> str:
    readable = re.sub(r"[^a-z0-9]+", "_", family.lower())[:40]
    return f"{readable}_{hashlib.sha256(f'{family}:{weights}'.encode()).hexdigest()[:10]}"
