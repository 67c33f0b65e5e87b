"""A writer is cut off from the loopback S3 server at one request, which is delivered after another job has finished."""

import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import write_csv

import clipbias_flows as jobs
from clipbias_storage import leases, s3
from clipbias_storage.lake import Lake
from clipbias_storage.listings import Listing

MODEL, EXPIRY_SECONDS = "external:own", 1.5
WRITER = f"""
import sys
import clipbias_flows as jobs
from clipbias_storage import lake, leases, places
leases.EXPIRY_SECONDS = {EXPIRY_SECONDS}
jobs.embed(sys.argv[1], vectors=sys.argv[2], model="{MODEL}", lake=sys.argv[3])
with (opened := lake.Lake.open(sys.argv[3])).writing():
    places.write_whole(opened.path / "reports/late.html", b"ada-lovelace.png")
"""


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command == "PUT" and re.search(self.server.last_request, self.path):
            self.server.cut.set()
        if self.server.cut.is_set():
            self.server.mended.wait()
        store = HTTPConnection(os.environ["CLIPBIAS_TEST_S3"].removeprefix("http://"))
        del self.headers["Expect"]
        store.request(self.command, self.path, body, self.headers)
        with store.getresponse() as answer:
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name not in ("Transfer-Encoding", "Connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer.read())
        store.close()

    do_PUT = do_HEAD = do_POST = do_DELETE = do_GET


@contextmanager
def stalled_embed(last_request, source, lake):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.last_request, relay.cut, relay.mended = last_request, threading.Event(), threading.Event()
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        settings = os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_port}"}
        line = [sys.executable, "-c", WRITER, source["source"], source["vectors"], lake]
        with subprocess.Popen(line, env=settings, stderr=subprocess.PIPE, text=True) as writer:
            try:
                assert relay.cut.wait(60)
                yield
            finally:
                relay.mended.set()
                try:
                    errors = writer.communicate(timeout=60)[1]
                finally:
                    writer.kill()
                    relay.shutdown()
    assert "This run stalled" in errors.splitlines()[-1]


def listed(folder, *people):
    np.save(folder / "vectors.npy", np.eye(4)[: len(people)])
    labels = [{"file": f"{name}.png", "gender": gender} for name, gender in people]
    return {"source": write_csv(folder / "staff.csv", labels), "vectors": folder / "vectors.npy"}


@pytest.fixture
def far(remote, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", EXPIRY_SECONDS)
    jobs.embed(**listed(tmp_path, ("bo", "male"), ("ada-lovelace", "male")), model=MODEL, lake=remote)
    return remote


@pytest.mark.parametrize(
    "last_request", ["items.lance/data/", "runs.lance/_versions/", r"vectors_\w+.lance/data/", "reports/late"]
)
def test_a_write_that_began_before_a_forget_neither_lands_nor_leaves_a_file(far, tmp_path, last_request):
    def contents():
        lake = Lake.open(far)
        files = {name for name in s3.entries_under(far) if "/data/" in name or re.match("reports|locks/draft", name)}
        return files, {name: lake.table(name).to_table() for name in lake.table_names()}

    source = listed(tmp_path, ("bo", "male"), ("ada-lovelace", "female"), ("cy", "male"))
    with stalled_embed(last_request, source, far):
        jobs.forget(["ada-lovelace.png"], confirm=True, lake=far)
        forgotten = contents()
    assert contents() == forgotten
    names = [entry["name"] for entry in s3.entries_under(far).values()]
    assert not any(b"ada-lovelace" in data for data in s3.store().cat(names).values())


def test_a_stalled_embed_adds_nothing_to_the_listing_of_the_one_that_took_its_place(far, tmp_path):
    source = listed(tmp_path, ("bo", "male"), ("ada-lovelace", "male"), ("cy", "male"))
    with stalled_embed("items.lance/data/", source, far):
        jobs.embed(**listed(tmp_path, ("bo", "male"), ("ada-lovelace", "other")), model=MODEL, lake=far)
        jobs.compact(grace_minutes=0, lake=far)
    lake = Lake.open(far)
    present = Listing.of(lake, "staff").read(lake, ["path", "gender"])
    assert sorted(present.rows()) == [("ada-lovelace.png", "other"), ("bo.png", "male")]
