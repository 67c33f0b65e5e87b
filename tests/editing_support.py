"""Stand-ins for the parts of editing that random pictures and tiny networks cannot satisfy."""


def stand_in_for_faces(patch=setattr):
    """Random pictures hold no face, a random judge sees no adult, and the real loss networks are large."""
    import torch

    from clipbias.editing import originals
    from clipbias.editing.faces import Face, FaceFinder
    from clipbias.editing.losses import LossNetworks
    from clipbias.editing.stylegan2 import StyleGAN2

    patch(FaceFinder, "find", lambda self, image: Face((0.2, 0.2, 0.8, 0.8), None))
    patch(LossNetworks, "identity", lambda self, pixels, face: torch.nn.functional.normalize(pixels.mean(2).flatten(1)))
    patch(LossNetworks, "distance_from", lambda self, before: lambda after: (after - before).square().mean())
    patch(originals, "ADULT_YEARS", 0)
    patch(originals, "_CLEAR", 0)
    patch(originals, "_CANDIDATES_EACH", 1)
    patch(originals, "_SPARE_CANDIDATES", 0)
    patch(StyleGAN2, "sample_size", 48)
