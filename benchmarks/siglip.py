"""SigLIP from files to stored vectors, against transformers' own loop."""

from benchmarks.encoding import BATCH, COLUMNS, compare
from benchmarks.measuring import header, shared_data


def main() -> None:
    photos = sorted((shared_data() / "flickr8k/images").iterdir())[:192]
    header(*COLUMNS)
    compare("flickr8k", "google/siglip-base-patch16-224", "auto", photos, baseline_size=BATCH, rounds=1)
