"""Both S3 clients against stand-in stores on loopback. Each run is a process, as the clients keep their settings."""

import os
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EMPTY = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
BOTH_CLIENTS = """
import lance
from clipbias_storage import s3
s3.FIRST_ANSWER_SECONDS = 8
s3.check_reachable(path := s3.locate("s3://bucket/lake"))
try:
    lance.dataset(str(path / "runs.lance"), storage_options=s3.lance_options(path))
except ValueError as error:
    print(error)
"""


class EmptyBucket(BaseHTTPRequestHandler):
    """It lies in eu-north-1, and like Amazon's it names that to a request that is signed for another region."""

    def do_GET(self):
        right = "/eu-north-1/" in self.headers["Authorization"]
        self.server.asked.append(("botocore" in self.headers["User-Agent"].lower(), right))
        listing = self.path.partition("?")[0].strip("/") == "bucket"
        body = EMPTY * (right and listing and self.command == "GET")
        self.send_response((200 if listing else 404) if right else 301)
        self.send_header("x-amz-bucket-region", "eu-north-1")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyBucket) as server:
        server.asked = []
        server.socket = context.wrap_socket(server.socket, server_side=True) if context else server.socket
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def run(endpoint, **settings):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_ENDPOINT_URL": endpoint}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull, "NO_PROXY": "127.0.0.1"}
    line = [sys.executable, "-c", BOTH_CLIENTS]
    return subprocess.run(line, env=environment | settings, capture_output=True, text=True, timeout=300)


def test_lance_follows_a_bucket_to_its_region():
    with serving() as server:
        done = run(f"http://127.0.0.1:{server.server_port}", AWS_DEFAULT_REGION="us-east-1")
    assert "was not found" in done.stdout, done.stderr
    assert {right for is_botocore, right in server.asked if not is_botocore} == {True}


def test_both_clients_take_aws_region_and_a_private_authority(tmp_path):
    def openssl(*line):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *line], cwd=tmp_path, check=True)

    openssl("-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.pem")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    openssl("-subj", "/CN=store", "-keyout", "key", "-out", "pem", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem", tmp_path / "key")
    with serving(context) as server:
        settings = {"AWS_REGION": "eu-north-1", "AWS_DEFAULT_REGION": "us-east-1"}
        done = run(f"https://127.0.0.1:{server.server_port}", AWS_CA_BUNDLE=str(tmp_path / "ca.pem"), **settings)
    assert "was not found" in done.stdout, done.stderr
    assert set(server.asked) == {(True, True), (False, True)}


def test_a_frozen_store_is_named_and_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = run(f"http://127.0.0.1:{silent.getsockname()[1]}", AWS_DEFAULT_REGION="us-east-1")
    assert "Waiting for the store that holds s3://bucket/lake" in done.stderr
    assert "no answer in 8 seconds" in done.stderr
