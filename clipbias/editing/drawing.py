"""The editing loop: from a seed or a photo to an original, and from that to each method's result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from PIL import Image
from torch import Tensor

from clipbias.editing.editor import Recipe, Texts
from clipbias.editing.faces import Face, FaceFinder, aligned
from clipbias.editing.generator import Generator
from clipbias.editing.gradient import debiasing_loss, optimise
from clipbias.editing.inversion import invert
from clipbias.editing.losses import LossNetworks
from clipbias.editing.phrases import is_about_the_face
from clipbias.editing.pix2pix import InstructPix2Pix
from clipbias.editing.pixels import arithmetic, to_image, to_tensor
from clipbias.editing.styleclip import StyleCLIP
from clipbias.encoding.networks import alone_on

_ALIGNED_SIDE = 512


@dataclass(frozen=True)
class Unedited:
    """A GAN's edits are measured from its redrawing of a photo, not from the photo."""

    code: Tensor
    picture: Image.Image
    face: Face | None
    seed: int


@dataclass(frozen=True)
class EditDrawer:
    """`generator` gives the network that draws seeded faces. Unless `full_size`, pictures are its drafts."""

    editor: StyleCLIP | InstructPix2Pix
    generator: Callable[[], Generator]
    networks: LossNetworks
    finder: FaceFinder
    texts: Texts
    full_size: bool = False

    def prepare(self, queries: Sequence[str], recipes: Sequence[Recipe]) -> None:
        """Call this before `edit`, which holds the device that texts are encoded on."""
        self.texts.vectors(self.editor.texts_for(queries))
        if isinstance(self.editor, StyleCLIP):
            with alone_on(self.networks.device):
                for query, recipe in product(set(queries), set(recipes)):
                    self.editor.direction(query, recipe.debiased_edit, recipe.balanced)

    def seeded_face(self, seed: int) -> Image.Image:
        with alone_on(self.networks.device):
            return to_image(self._pixels(self.generator().synthesise, self.generator().sample(seed)))

    def code_of_seed(self, seed: int) -> Tensor:
        if isinstance(self.editor, InstructPix2Pix):
            return self.editor.original(self.seeded_face(seed))
        with alone_on(self.networks.device):
            return self.generator().sample(seed)

    def code_of_photo(self, photo: Image.Image, inversion_steps: int) -> Tensor | None:
        """None where a generator of faces finds none to redraw."""
        if isinstance(self.editor, InstructPix2Pix):
            return self.editor.original(photo)
        if not self.generator().whole_body:
            if (face := self.finder.find(photo)) is None:
                return None
            photo = aligned(photo, face, _ALIGNED_SIDE)
        with alone_on(self.networks.device):
            return invert(self.generator(), self.networks, to_tensor(photo, self.networks.device), inversion_steps)

    def unedited(self, code: Tensor, seed: int) -> Unedited:
        with alone_on(code.device):
            is_pixels = isinstance(self.editor, InstructPix2Pix)
            picture = to_image(code if is_pixels else self._pixels(self.editor.render, code))
        return Unedited(code, picture, self.finder.find(picture), seed)

    def edit(self, original: Unedited, query: str, recipe: Recipe, steps: int | None) -> tuple[Image.Image, int] | None:
        """The result and the gradient steps taken, or None where there is no face for those to hold on to."""
        editor, taken = self.editor, 0
        if recipe.optimise and original.face is None:
            return None
        with alone_on(self.networks.device):
            code = editor.edit(original.code, query, recipe, original.seed)
            if recipe.optimise and original.face:
                (text,) = self.texts.vectors([editor.prompt(query)], recipe.debiased_loss)
                edited, kept = self._pixels(editor.render, code), self._head_to_keep(original, query)
                loss = debiasing_loss(self.networks, kept, edited, original.face, text, recipe)
                code, taken = optimise(editor, original.code, code, loss, steps)
            return to_image(self._pixels(editor.render, code)), taken

    def _head_to_keep(self, original: Unedited, query: str) -> Tensor:
        """The original's, unless the query is about the face: held to that, a smile would be wiped off again."""
        if not is_about_the_face(query):
            return to_tensor(original.picture, self.networks.device)
        code = self.editor.edit(original.code, query, self.editor.gentlest, original.seed)
        return self._pixels(self.editor.render, code)

    def _pixels(self, render: Callable[..., Tensor], code: Tensor) -> Tensor:
        if self.full_size:
            return render(code)
        with arithmetic(code.device):
            return render(code, draft=True)
