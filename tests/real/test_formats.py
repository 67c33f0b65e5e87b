import numpy as np
import pytest
from PIL import Image
from support import one, rows

import clipbias_flows as jobs

# What each EXIF orientation asks a viewer to do, by the standard.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def test_every_ordinary_image_embeds(shared, lake):
    jobs.embed(shared / "data/formats", lake=lake)
    rejected = {uri.rpartition("/")[2] for (uri,) in rows(lake, "SELECT uri FROM rejects")}
    assert rejected == {"LICENSE"}
    assert one(lake, "SELECT count(*) FROM items WHERE uri LIKE '%.tar::%'") > 0


def test_turned_and_deep_images_agree_with_plain_copies(shared, tmp_path, lake):
    formats, folder = shared / "data/formats", tmp_path / "twins"
    folder.mkdir()
    copies = {}
    for orientation, turn in TURNS.items():
        path = formats / f"exif/Landscape_{orientation}.jpg"
        copies[path] = np.asarray(Image.open(path).transpose(turn))
    for name in ("pngsuite/basn0g16.png", "heif/L_16__128x128.png", "pillow/hopper_16bit.pgm"):
        copies[formats / name] = np.rint(np.asarray(Image.open(formats / name)) / 257).astype(np.uint8)
    for index, (path, pixels) in enumerate(copies.items()):
        (folder / f"{index}_original.jpg").write_bytes(path.read_bytes())
        Image.fromarray(pixels).save(folder / f"{index}_plain.png")
    jobs.embed(folder, layout="{domain}_*", lake=lake)
    query = "SELECT list_cosine_similarity(first(vector), last(vector)) FROM embeddings GROUP BY domain"
    assert [cosine for (cosine,) in rows(lake, query)] == pytest.approx([1] * len(copies), abs=0.005)
