import os
import secrets
from pathlib import Path

import pytest
from hypothesis import settings
from support import save_tiny_model, write_people

import clipbias_flows
from clipbias_storage import s3

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("real", "services", "upgrading") or {"shared", "bucket"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def own_prefect_home(tmp_path_factory):
    """Keep the tests away from the developer's own Prefect server and lake."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.delenv("PREFECT_API_URL", raising=False)
        patch.delenv("CLIPBIAS_LAKE", raising=False)
        yield


@pytest.fixture(scope="session")
def shared():
    if "CLIPBIAS_SHARED" not in os.environ:
        pytest.skip("set CLIPBIAS_SHARED to run on real data")
    return Path(os.environ["CLIPBIAS_SHARED"])


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The name of a small ViT with random weights."""
    return save_tiny_model(tmp_path_factory.mktemp("tiny-vit"))


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def people(tmp_path):
    """The manifest of twelve labelled images."""
    return write_people(tmp_path / "people", 12)


@pytest.fixture(scope="session")
def audited(tmp_path_factory, tiny):
    """A lake, to be read only, with one audit of 120 images."""
    folder = tmp_path_factory.mktemp("audited")
    manifest = write_people(folder / "people", 120)
    outcome = clipbias_flows.audit(manifest, model=tiny, attributes=["age"], lake=folder / "lake")
    return folder / "lake", outcome


@pytest.fixture(scope="module")
def bucket():
    """Dummy keys and a loopback endpoint, so that no client looks for a cloud."""
    if "CLIPBIAS_TEST_S3" not in os.environ:
        pytest.skip("run under .ci/with-s3")
    settings = {
        "AWS_ENDPOINT_URL": os.environ["CLIPBIAS_TEST_S3"],
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        s3.store().mkdir(name := f"test-{secrets.token_hex(4)}")
        yield f"s3://{name}"


@pytest.fixture
def remote(bucket):
    return f"{bucket}/{secrets.token_hex(4)}"
