"""A hub that fails, played by a server on loopback."""

import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from clipbias.encoding import loading
from clipbias.encoding.names import ModelSpec
from clipbias.encoding.open_clip_models import OpenClipEncoder
from clipbias.encoding.pool import shared_encoder
from clipbias.errors import ClipbiasError, is_transient


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """Serves the tiny model, once the weights have met each status in the list."""
    failures, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            requests.append(self.path)
            file = Path(tiny, self.path.rpartition("/")[2])
            status = failures.pop(0) if failures and file.suffix == ".safetensors" else 200 if file.is_file() else 404
            body = file.read_bytes() if status == 200 else b""
            self.send_response(status)
            headers = {"Content-Length": len(body), "X-Repo-Commit": "0" * 40, "ETag": hashlib.sha256(body).hexdigest()}
            for name, value in (headers | ({"X-Error-Code": "EntryNotFound"} if status == 404 else {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_GET = do_HEAD = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(loading.time, "sleep", lambda seconds: None)
        yield failures, requests
        server.shutdown()


def test_a_download_that_fails_for_a_while_is_tried_again(hub):
    hub[0].extend([503] * 9)
    assert OpenClipEncoder(ModelSpec.parse("hf-hub:team/tiny")).context_length == 77
    assert not hub[0]


@pytest.mark.parametrize(("status", "worth_another_try"), [(503, True), (403, False)])
def test_a_failed_download_keeps_its_cause(hub, status, worth_another_try):
    hub[0].extend([status] * 100)
    with pytest.raises(ClipbiasError, match=f"could not be downloaded: .*{status}") as caught:
        OpenClipEncoder(ModelSpec.parse("hf-hub:team/tiny"))
    assert is_transient(caught.value) == worth_another_try


def test_a_missing_extra_is_named_before_any_download(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    for name in ("team/tiny", "ViT-B-16-SigLIP:webli"):
        with pytest.raises(ClipbiasError, match=r"\.\[models\]"):
            shared_encoder(ModelSpec.parse(name))
    assert not hub[1]
