"""The networks of an edit run, loaded once in each process, and the drawing of one original's results."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from clipbias.debiasing.mitigation import Mitigation
from clipbias.editing.editor import Editor, Texts
from clipbias.editing.faces import FaceFinder, aligned
from clipbias.editing.generator import Generator
from clipbias.editing.gradient import debiasing_loss, optimise
from clipbias.editing.losses import Critics
from clipbias.editing.mobilestylegan import MobileStyleGAN
from clipbias.editing.mobilestylegan_weights import load_weights
from clipbias.editing.pix2pix import InstructPix2Pix
from clipbias.editing.pixels import to_image, to_tensor
from clipbias.editing.styleclip import StyleCLIP
from clipbias.editing.stylegan2 import StyleGAN2
from clipbias.encoding.pool import shared_encoder
from clipbias.errors import ClipbiasError
from clipbias.likelihood.published import read_array
from clipbias_flows.jobs.editing.plan import Original, Setup, Task, Weights
from clipbias_flows.pages.pictures import open_image
from clipbias_flows.scheduler import Advance
from clipbias_storage.fits import read_arrays
from clipbias_storage.lake import Lake
from clipbias_storage.queries import query_vectors

_ALIGNED_SIDE = 512
_one_at_a_time = threading.Lock()


@lru_cache(maxsize=1)
def studio_of(setup: Setup) -> "Studio":
    return Studio(setup)


def most_steps(editor: str) -> int:
    return (InstructPix2Pix if editor == "pix2pix" else StyleCLIP).most_steps


@dataclass(frozen=True)
class Drawing:
    """The tasks of one original."""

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
            return studio_of(self.setup).draw(self.tasks, advance)


class Studio:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.finder = setup, FaceFinder(setup.weights.models)
        lake, encoder = setup.target.lake, shared_encoder(setup.model, setup.device)
        self.critics = Critics(encoder.model, setup.weights.models, encoder.device)
        bases = read_arrays(lake, setup.subspace_fit)
        debias = Mitigation.removing(np.concatenate([bases["gender"], bases["race"]])).apply
        self.texts = Texts(partial(query_vectors, lake, setup.model, device=setup.device), debias)

    @cached_property
    def editor(self) -> Editor:
        setup, device = self.setup, self.critics.device
        if setup.editor == "pix2pix":
            return InstructPix2Pix(setup.pipeline, setup.diffusion_steps, setup.device)
        generator: Generator = (
            StyleGAN2.load(setup.weights.generator, device)
            if setup.weights.generator
            else MobileStyleGAN(load_weights(setup.weights.models, device))
        )
        table = read_array(setup.weights.directions) if setup.weights.directions else None
        return StyleCLIP(generator, self.critics, self.texts, table, setup.alpha, setup.beta)

    def draw(self, tasks: Sequence[Task], advance: Advance) -> int:
        """A picture is saved with how it was made, or not at all where there is no face to hold on to."""
        setup, editor, target = self.setup, self.editor, self.setup.target
        code, pixels = self._original(tasks[0].original)
        if code is None or pixels is None:
            return 0
        picture = to_image(pixels)
        target.save(tasks[0].original.file(setup), picture)
        face, saved = self.finder.find(picture), 0
        if isinstance(editor, StyleCLIP):
            editor.prepare([(task.query, task.recipe.debiased_edit) for task in tasks])
        for task in tasks:
            if face or not task.recipe.optimise:
                result, steps = editor.edit(code, task.query, task.recipe, task.original.seed), 0
                if face and task.recipe.optimise:
                    (text,) = self.texts.vectors([editor.prompt(task.query)], task.recipe.debiased_loss)
                    loss = debiasing_loss(self.critics, pixels, editor.render(result), face, text, task.recipe)
                    result, steps = optimise(editor, result, loss, setup.steps)
                target.save(task.file(setup), to_image(editor.render(result)), steps=steps)
                saved += 1
            advance(task.passes(setup))
        return saved

    def _original(self, original: Original) -> tuple[Tensor | None, Tensor | None]:
        """Its code and its pixels. A GAN's edits are measured from its redrawing of a photo, not from the photo."""
        editor = self.editor
        if isinstance(editor, InstructPix2Pix):
            pixels = editor.original(self._photo(original) if original.photo else self._sampled(original.seed))
            return pixels, pixels
        assert isinstance(editor, StyleCLIP)
        code = self._inverted(editor, original) if original.photo else editor.generator.sample(original.seed)
        return code, None if code is None else editor.render(code)

    def _inverted(self, editor: StyleCLIP, original: Original) -> Tensor | None:
        kept = (self.setup.target.folder / original.file(self.setup)).with_suffix(".npy")
        if not kept.exists():
            photo = self._photo(original)
            if not editor.generator.whole_body:
                if (face := self.finder.find(photo)) is None:
                    return None
                photo = aligned(photo, face, _ALIGNED_SIDE)
            code = editor.invert(to_tensor(photo, self.critics.device), self.setup.inversion_steps)
            self.setup.target.save_array(kept.name, code.cpu().numpy())
        return torch.tensor(np.load(self.setup.target.open(kept.name)), device=self.critics.device)

    def _sampled(self, seed: int) -> Image.Image:
        generator = MobileStyleGAN(load_weights(self.setup.weights.models, self.critics.device))
        return to_image(generator.synthesise(generator.sample(seed)))

    @staticmethod
    def _photo(original: Original) -> Image.Image:
        assert original.photo is not None
        photo = open_image(original.photo["uri"], original.photo["content_hash"])
        if photo is None:
            raise ClipbiasError(f"{original.photo['uri']} is gone or has changed. Embed its dataset again.")
        return photo
