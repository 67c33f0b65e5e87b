"""MobileStyleGAN's FFHQ weights, which their author ships as OpenVINO files inside his `random-face` wheel."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from clipbias.errors import ClipbiasError

_WHEEL = "random-face==2021.7.21.1"
_SHA256 = "e5d10e2be7df63f06123855ec591ca35dcb1d059eba47ddcb175d7d26b4019b5"
_CONSTANT_LAYER = "301"


def load_weights(models: Path, device: torch.device) -> dict[str, Tensor]:
    """Fetched and converted on first use. The wheel is only unzipped, never installed."""
    converted = models / "mobilestylegan_ffhq.safetensors"
    if not converted.exists():
        models.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            wheel = next(models.glob("random_face-*.whl"), None) or _download(Path(scratch), models)
            if hashlib.sha256(wheel.read_bytes()).hexdigest() != _SHA256:
                raise ClipbiasError(f"{wheel.name} is not the wheel of {_WHEEL}: its checksum differs.")
            draft = models / f".{os.getpid()}.safetensors"
            with zipfile.ZipFile(wheel) as archive:
                save_file(_mapping(_Graph(archive, "Mapping")) | _synthesis(_Graph(archive, "Synthesis")), draft)
            draft.replace(converted)
    return load_file(converted, str(device))


def _download(folder: Path, models: Path) -> Path:
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--only-binary=:all:",
        "--dest",
        str(folder),
        _WHEEL,
    ]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        raise ClipbiasError(
            f"MobileStyleGAN could not be downloaded. Run: pip download --no-deps --dest {models} {_WHEEL}"
        )
    return next(folder.glob("*.whl"))


class _Graph:
    def __init__(self, archive: zipfile.ZipFile, network: str) -> None:
        root = ElementTree.fromstring(archive.read(f"random_face/data/{network}Network.xml"))
        self._data = archive.read(f"random_face/data/{network}Network.bin")
        self._layers = {layer.attrib["id"]: layer for layer in root.iterfind("layers/layer")}
        edges = sorted((edge.attrib for edge in root.iterfind("edges/edge")), key=lambda edge: int(edge["to-port"]))
        self.inputs = {layer: [e["from-layer"] for e in edges if e["to-layer"] == layer] for layer in self._layers}

    def kind(self, layer: str) -> str:
        return self._layers[layer].attrib["type"]

    def of_kind(self, *kinds: str) -> list[str]:
        return [layer for layer in self._layers if self.kind(layer) in kinds]

    def next(self, layer: str, kind: str) -> str | None:
        return next((user for user in self.of_kind(kind) if layer in self.inputs[user]), None)

    def constant(self, layer: str) -> Tensor:
        """A constant layer's value, or that of the layer's one constant input."""
        if self.kind(layer) != "Const":
            layer = next(source for source in self.inputs[layer] if self.kind(source) == "Const")
        (place,) = (data.attrib for data in self._layers[layer].iterfind("data"))
        start, shape = int(place["offset"]), [int(side) for side in place["shape"].split(",")]
        return torch.frombuffer(bytearray(self._data[start : start + int(place["size"])]), dtype=torch.float32).view(
            shape
        )


def _mapping(graph: _Graph) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for i, product in enumerate(graph.of_kind("MatMul")):
        bias = graph.inputs[graph.next(product, "Add") or ""][1]
        weights |= {
            f"mapping.{i}.weight": graph.constant(product),
            f"mapping.{i}.bias": graph.constant(graph.inputs[bias][0]),
        }
    return weights


def _synthesis(graph: _Graph) -> dict[str, Tensor]:
    """The style layers are stored out of order, so each is found from the product that uses it."""
    weights = {"constant": graph.constant(_CONSTANT_LAYER)}
    products = [m for m in graph.of_kind("Multiply") if "Const" not in map(graph.kind, graph.inputs[m])]
    for i, product in enumerate(products):
        style, found = graph.inputs[product][0], {"gain": torch.ones(1)}
        if graph.kind(style) == "Multiply":
            style, found["gain"] = graph.inputs[style][0], graph.constant(style).flatten()
        bias = graph.inputs[style][0]
        found |= {"style_bias": graph.constant(bias).flatten(), "style_weight": graph.constant(graph.inputs[bias][0])}
        if depthwise := graph.next(product, "GroupConvolution"):
            found["depthwise"] = graph.constant(depthwise).squeeze(1)
        if convolution := graph.next(depthwise or product, "Convolution"):
            found["weight"], addition = graph.constant(convolution), graph.next(convolution, "Add") or ""
            if second := graph.next(addition, "Add"):
                found["noise"], addition = graph.constant(addition), second
            found["bias"] = graph.constant(addition).flatten()
        weights |= {f"{i}.{name}": tensor for name, tensor in found.items()}
    return weights
