"""A mean and a whitening matrix that were made elsewhere, as the W-CLIP authors publish them."""

from pathlib import Path

import numpy as np

from clipbias.errors import ClipbiasError
from clipbias.likelihood.whitening import Whitening
from clipbias.vectors import Floats


def read_whitening(mean_file: Path, matrix_file: Path) -> Whitening:
    """The files are used as `(x - mean) @ matrix`."""
    mean, matrix = read_array(mean_file).squeeze(), read_array(matrix_file)
    if mean.ndim != 1 or matrix.ndim != 2 or not matrix.shape[1] <= matrix.shape[0] == len(mean):
        raise ClipbiasError(
            f"{mean_file.name} has shape {mean.shape} and {matrix_file.name} has {matrix.shape}. "
            "--mean needs (d,) and --matrix needs (d, d)."
        )
    return Whitening(mean, matrix)


def read_array(path: Path) -> Floats:
    """The one tensor in a .pt, .npy or .safetensors file. Nothing in the file can run."""
    if not path.is_file():
        raise ClipbiasError(f"{path} does not exist.")
    try:
        if path.suffix == ".npy":
            array = np.load(path, allow_pickle=False).astype(np.float64)
        elif path.suffix == ".safetensors":
            from safetensors.numpy import load_file

            (array,) = (tensor.astype(np.float64) for tensor in load_file(path).values())
        else:
            import torch

            array = torch.load(path, "cpu", weights_only=True).detach().double().numpy()
    except Exception:  # Each format has its own errors, and torch's advises loading unsafely.
        raise ClipbiasError(f"{path.name} is not one plain tensor in .pt, .npy or .safetensors format.") from None
    if not np.isfinite(array).all():
        raise ClipbiasError(f"{path.name} holds values that are not finite.")
    return array
