"""The shard that draws one original's results, and the networks that each process loads once for it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from clipbias.debiasing.mitigation import Mitigation
from clipbias.editing.directions import FaceSample
from clipbias.editing.drawing import EditDrawer
from clipbias.editing.editor import Texts
from clipbias.editing.faces import FaceFinder
from clipbias.editing.generator import Generator
from clipbias.editing.losses import LossNetworks
from clipbias.editing.mobilestylegan import MobileStyleGAN
from clipbias.editing.mobilestylegan_weights import load_weights
from clipbias.editing.pix2pix import InstructPix2Pix
from clipbias.editing.styleclip import StyleCLIP
from clipbias.editing.stylegan2 import StyleGAN2
from clipbias.encoding.networks import alone_on
from clipbias.encoding.pool import shared_encoder
from clipbias.encoding.prompts import IMAGENET
from clipbias.errors import ClipbiasError
from clipbias.likelihood.published import read_array
from clipbias.vectors import Floats
from clipbias_flows.jobs.editing.plan import Original, Setup, Task, Weights
from clipbias_flows.pages.pictures import open_image
from clipbias_flows.progress import progress
from clipbias_flows.scheduler import Advance
from clipbias_storage.fits import read_arrays
from clipbias_storage.items import digest
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors

_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class EditsOfOneOriginal:
    setup: Setup
    tasks: Sequence[Task]

    @property
    def size(self) -> int:
        return sum(task.passes(self.setup) for task in self.tasks)

    def do(self, advance: Advance) -> int:
        """Returns how many pictures it saved."""
        lake, weights = self.setup.target.lake, self.setup.weights
        if not Lake.exists(lake.uri) or Weights.find(weights.models, None, None).optional != weights.optional:
            raise ClipbiasError(
                f"A worker does not see the lake {lake.path}, or has other files in {weights.models}. "
                "Every worker needs both at the same path as this run, or the lake on S3."
            )
        # One shard already keeps every core busy, so a process does one at a time.
        with _one_at_a_time:
            return self._draw(drawer_of(self.setup), advance)

    def _draw(self, drawer: EditDrawer, advance: Advance) -> int:
        setup, original, saved = self.setup, self.tasks[0].original, 0
        if (code := self._code(drawer, original)) is None:
            return 0
        unedited = drawer.unedited(code, original.seed)
        setup.target.save(original.file(setup), unedited.picture)
        drawer.prepare([task.query for task in self.tasks], [task.recipe for task in self.tasks])
        for task in self.tasks:
            if result := drawer.edit(unedited, task.query, task.recipe, setup.steps):
                setup.target.save(task.file(setup), result[0], steps=result[1])
                saved += 1
            advance(task.passes(setup))
        return saved

    def _code(self, drawer: EditDrawer, original: Original) -> Tensor | None:
        """A photo's code is kept beside its picture, as a GAN takes long to find it."""
        if original.photo is None:
            return drawer.code_of_seed(original.seed)
        target = self.setup.target
        kept = (target.folder / original.file(self.setup)).with_suffix(".npy")
        if not kept.exists():
            if (code := drawer.code_of_photo(picture_of(self.setup, original), self.setup.inversion_steps)) is None:
                return None
            target.save_array(kept.name, code.cpu().numpy())
        return torch.tensor(np.load(target.open(kept.name)), device=drawer.networks.device)


def picture_of(setup: Setup, original: Original) -> Image.Image:
    if original.photo is None:
        return drawer_of(setup).seeded_face(original.seed)
    if (photo := open_image(original.photo["uri"], original.photo["content_hash"])) is None:
        raise ClipbiasError(f"{original.photo['uri']} is gone or has changed. Embed its dataset again.")
    return photo


def most_steps(editor: str) -> int:
    return (InstructPix2Pix if editor == "pix2pix" else StyleCLIP).most_steps


@lru_cache(maxsize=1)
def drawer_of(setup: Setup) -> EditDrawer:
    lake, weights, encoder = setup.target.lake, setup.weights, shared_encoder(setup.model, setup.device)
    bases = read_arrays(lake, setup.subspace_fit) if setup.subspace_fit else {}

    def debias(vectors: Floats) -> Floats:
        return Mitigation.removing(np.concatenate([bases["gender"], bases["race"]])).apply(vectors)

    @cache
    def generator() -> Generator:
        if weights.generator:
            return StyleGAN2.load(weights.generator, encoder.device)
        return MobileStyleGAN(load_weights(weights.models, encoder.device))

    texts = Texts(partial(query_vectors, lake, setup.model, device=setup.device, prompt=IMAGENET), debias)
    editor: StyleCLIP | InstructPix2Pix
    if setup.editor == "pix2pix":
        editor = InstructPix2Pix(setup.pipeline, setup.diffusion_steps, setup.device)
    else:
        table = read_array(weights.directions) if weights.directions else None
        sample = partial(face_sample, setup, generator())
        editor = StyleCLIP(generator(), texts, sample, table=table, alpha=setup.alpha, beta=setup.beta)
    networks = LossNetworks(encoder.model, weights.models, encoder.device)
    return EditDrawer(editor, generator, networks, FaceFinder(weights.models), texts, setup.full_size)


def face_sample(setup: Setup, generator: Generator) -> FaceSample:
    """Drawn once for each generator and driving model, and kept with the models."""
    encoder, size = shared_encoder(setup.model, setup.device), generator.sample_size
    file = setup.weights.models / f"faces-{digest(setup.weights.stamps[0], encoder.fingerprint, size)}.safetensors"
    if file.exists():
        return FaceSample.load(file)
    with progress("Drawing the faces that directions come from, once", size) as advance, alone_on(encoder.device):
        sample = FaceSample.draw(generator, encoder.encode_images, advance)
    sample.save(file)
    return sample
