"""Fixes in the form that `search` takes."""

from dataclasses import dataclass

import numpy as np

from clipbias.debiasing.fix import Fix
from clipbias.encoding.names import ModelSpec
from clipbias.vectors import Floats
from clipbias_storage.fixes import find_fix
from clipbias_storage.lake import Lake


@dataclass(frozen=True)
class _Neutral:
    fix: Fix

    def scorer(self, vectors: Floats) -> tuple[Floats, Floats]:
        return self.fix.apply([""] * len(vectors), vectors), np.zeros(len(vectors))


def find_mitigation(
    lake: Lake, model: ModelSpec, method: str, device: str | None, **equal: str
) -> tuple[str, _Neutral]:
    return method, _Neutral(find_fix(lake, model, method, device, **equal))
