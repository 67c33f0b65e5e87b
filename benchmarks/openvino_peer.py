"""open_clip's image tower under OpenVINO. Install it with `pip install --no-deps openvino`; clipbias never uses it."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image

from clipbias.cores import CORES

_BATCH = 16


def openvino_loop(architecture: str) -> Callable[[Sequence[Path]], np.ndarray] | None:
    """bf16, a fixed batch, a stream for each core, and files decoded by other threads while those run."""
    if not find_spec("openvino"):
        return None
    # OpenVINO reports its import through this package. Without it, it uses a stub that does nothing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    model, preprocess = open_clip.create_model_from_pretrained(architecture, "openai")
    *geometry, _to_tensor, normalise = preprocess.transforms
    example = torch.zeros(_BATCH, 3, *model.visual.image_size)
    with torch.no_grad():
        converted = openvino.convert_model(model.visual.eval(), example_input=example, input=list(example.shape))
    steps = openvino.preprocess.PrePostProcessor(converted)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    mean, deviation = ([255 * value for value in values] for values in (normalise.mean, normalise.std))
    steps.input().preprocess().convert_element_type(openvino.Type.f32).mean(mean).scale(deviation)
    settings = {"INFERENCE_PRECISION_HINT": "bf16", "PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(CORES)}
    requests = openvino.AsyncInferQueue(openvino.compile_model(steps.build(), "CPU", settings), 2 * CORES)
    requests.set_callback(lambda request, rows: np.copyto(rows, request.get_output_tensor().data))

    def crop(path: Path) -> np.ndarray:
        image = Image.open(path)
        for step in geometry:
            image = step(image)
        return np.asarray(image)

    def loop(paths: Sequence[Path]) -> np.ndarray:
        vectors = np.empty((len(paths) // _BATCH, _BATCH, model.visual.output_dim), np.float32)
        with ThreadPoolExecutor(CORES) as threads:
            crops = threads.map(crop, paths)
            for rows in vectors:
                requests.start_async(np.stack([next(crops) for _ in rows]), rows)
        requests.wait_all()
        return vectors.reshape(len(paths), -1)

    return loop
