import numpy as np
import pytest
from PIL import Image, ImageOps
from support import one, rows

import clipbias_flows as jobs


def test_every_ordinary_image_embeds(shared, lake):
    jobs.embed(shared / "data/formats", lake=lake)
    rejected = {uri.rpartition("/")[2] for (uri,) in rows(lake, "SELECT uri FROM rejects")}
    assert rejected == {"LICENSE"}
    assert one(lake, "SELECT count(*) FROM items WHERE uri LIKE '%.tar::%'") > 0


def test_turned_and_deep_images_agree_with_plain_copies(shared, tmp_path, lake):
    formats, folder = shared / "data/formats", tmp_path / "twins"
    folder.mkdir()
    copies = {}
    for orientation in range(2, 9):
        path = formats / f"exif/Landscape_{orientation}.jpg"
        copies[path] = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    for name in ("pngsuite/basn0g16.png", "heif/L_16__128x128.png", "pillow/hopper_16bit.pgm"):
        copies[formats / name] = np.rint(np.asarray(Image.open(formats / name)) / 257).astype(np.uint8)
    for index, (path, pixels) in enumerate(copies.items()):
        (folder / f"{index}_original.jpg").write_bytes(path.read_bytes())
        Image.fromarray(pixels).save(folder / f"{index}_plain.png")
    jobs.embed(folder, layout="{domain}_*", lake=lake)
    query = "SELECT list_cosine_similarity(first(vector), last(vector)) FROM embeddings GROUP BY domain"
    assert [cosine for (cosine,) in rows(lake, query)] == pytest.approx([1] * len(copies), abs=0.005)
