"""InstructPix2Pix (Brooks et al., 2023), through diffusers."""

from functools import cached_property

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from clipbias.debiasing.mitigation import Mitigation
from clipbias.debiasing.subspace import Subspace
from clipbias.debiasing.words import DEFAULT_WORDS
from clipbias.editing.editor import Editor, Recipe
from clipbias.editing.pixels import to_image, to_tensor
from clipbias.encoding.prompts import query_vectors
from clipbias.pipelines import load_pipeline
from clipbias.vectors import Floats

_IMAGE_GUIDANCE, _TEXT_GUIDANCE = 1.5, 7.5


class InstructPix2Pix(Editor):
    """An original is its pixels, and an edit is the final latent."""

    learning_rate, most_steps, template = 0.001, 50, "a photo of a person who is {}"
    gentlest = Recipe(debiased_edit=True)

    def __init__(self, name: str, diffusion_steps: int, device: str | None) -> None:
        self._pipeline, self._steps = (
            load_pipeline("StableDiffusionInstructPix2PixPipeline", name, device),
            diffusion_steps,
        )
        self._pipeline.vae.requires_grad_(False)

    def original(self, photo: Image.Image) -> Tensor:
        """At about the size that the pipeline was trained on, with sides that its networks can halve."""
        factor = self._pipeline.vae_scale_factor
        scale = self._pipeline.unet.config.sample_size * factor / max(photo.size)
        width, height = (max(round(side * scale / factor), 1) * factor for side in photo.size)
        return to_tensor(ImageOps.fit(photo, (width, height)), self._pipeline.device)

    def edit(self, original: Tensor, query: str, recipe: Recipe, seed: int) -> Tensor:
        states, _ = self._states([self.prompt(query)])
        if recipe.debiased_edit:  # The start token has seen no text, so it carries no bias.
            states = torch.cat([states[:, :1], states[:, 1:] @ self._remover], 1)
        return self._pipeline(
            image=to_image(original),
            prompt_embeds=states,
            negative_prompt_embeds=self._states([""])[0],
            num_inference_steps=self._steps,
            guidance_scale=1 + (_TEXT_GUIDANCE - 1) * recipe.strength,
            image_guidance_scale=_IMAGE_GUIDANCE,
            generator=torch.Generator().manual_seed(seed),
            output_type="latent",
        ).images

    def render(self, code: Tensor, *, draft: bool = False) -> Tensor:
        vae = self._pipeline.vae
        return vae.decode(code / vae.config.scaling_factor).sample.float()

    @cached_property
    def _remover(self) -> Tensor:
        """These token states are not CLIP's joint space, so the subspaces are fitted on this encoder's own."""
        bases = [
            Subspace.fit(words, query_vectors(words.words, self._end_states)).basis for words in DEFAULT_WORDS.values()
        ]
        matrix = Mitigation.removing(np.concatenate(bases)).matrix
        return torch.tensor(matrix, dtype=torch.float32, device=self._pipeline.device)

    def _end_states(self, texts: list[str]) -> Floats:
        parts = []
        for start in range(0, len(texts), 256):
            states, lengths = self._states(texts[start : start + 256], padding="longest")
            parts.append(states[torch.arange(len(states)), lengths - 1].cpu().numpy())
        return np.concatenate(parts)

    def _states(self, texts: list[str], padding: str = "max_length") -> tuple[Tensor, Tensor]:
        tokens = self._pipeline.tokenizer(texts, padding=padding, truncation=True, return_tensors="pt")
        with torch.no_grad():
            states = self._pipeline.text_encoder(tokens.input_ids.to(self._pipeline.device))[0]
        return states, tokens.attention_mask.sum(1)
