import pytest

import clipbias_flows


@pytest.fixture(scope="session")
def visbias(shared, tmp_path_factory):
    """A lake with an audit, with the paper's templates, of the profession photos under both small models."""
    lake = tmp_path_factory.mktemp("real") / "lake"
    for model in ("RN50", "ViT-B/32"):
        clipbias_flows.audit(shared / "data/visbias/manifest.csv", model=model, prompt="imagenet", lake=lake)
    return lake
