# SPDX-License-Identifier: MIT
import itertools
import os
import signal
import threading
import time
import types
import unittest.mock

import pytest

import servers
from helpers import PATIENCE
from hub import Hub
from origin import Origin, relay

BUCKET = "store"
_prefixes = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def only_loopback(tmp_path_factory):
    """No test has the user's credentials, or can reach a default host."""
    for name in list(os.environ):
        ours = name.startswith(("AWS_", "HF_", "HUGGING", "PINSTAGE_URL_", "SSL_CERT", "CURL_"))
        if ours or name.lower().endswith("_proxy"):
            del os.environ[name]
    home = tmp_path_factory.mktemp("home")
    with Origin() as empty:
        os.environ.update(HOME=str(home), XDG_CACHE_HOME=str(home))
        os.environ.update(AWS_ENDPOINT_URL=empty.url, AWS_EC2_METADATA_DISABLED="true")
        os.environ.update(
            HF_ENDPOINT=empty.url, HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_XET="1"
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def heeding_ctrl_c():
    """A shell's background job starts with SIGINT ignored, and the command would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def environment(only_loopback):
    """A test may set variables freely."""
    with unittest.mock.patch.dict(os.environ):
        yield os.environ


@pytest.fixture
def impatient(environment):
    """Pauses between tries are a share of the timeout, so twelve tries take under a second."""
    environment["PINSTAGE_URL_TIMEOUT_MS"] = "300"


@pytest.fixture
def origin():
    with Origin() as server:
        yield server


@pytest.fixture
def elsewhere():
    with Origin() as server:
        yield server


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return servers.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def nginx(tmp_path_factory, tls):
    root = tmp_path_factory.mktemp("www")
    with servers.nginx(root, tmp_path_factory.mktemp("nginx"), tls) as (http, https):
        yield types.SimpleNamespace(root=root, http=http, https=https)


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory, only_loopback):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs"), BUCKET) as endpoint:
        yield endpoint, servers.s3_client(endpoint)


class Store:
    """A prefix of the bucket for one test, as botocore sees it."""

    def __init__(self, endpoint, client):
        self.endpoint, self.client = endpoint, client
        self.prefix = f"test{next(_prefixes)}/"
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def put(self, name, data):
        self.client.put_object(Bucket=BUCKET, Key=self.prefix + name, Body=data)
        return self.url + name

    def put_all(self, files, folder=""):
        for name, data in files.items():
            self.put(folder + name, data)
        return self.url + folder

    def put_tree(self, directory, folder):
        paths = [path for path in directory.rglob("*") if path.is_file()]
        self.put_all({str(p.relative_to(directory)): p.read_bytes() for p in paths}, folder + "/")
        return self.url + folder

    def get(self, name):
        return self.client.get_object(Bucket=BUCKET, Key=self.prefix + name)["Body"].read()

    def names(self):
        listed = self.client.list_objects_v2(Bucket=BUCKET, Prefix=self.prefix)
        return sorted(each["Key"].removeprefix(self.prefix) for each in listed.get("Contents", []))

    def open_uploads(self):
        uploads = self.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
        return [each for each in uploads if each["Key"].startswith(self.prefix)]

    def await_abort(self):
        """An abort may still wait in the gateway, behind a part, when its sender has gone."""
        deadline = time.monotonic() + PATIENCE / 5
        while self.open_uploads():
            assert time.monotonic() < deadline, "an upload is left open"
            time.sleep(0.05)

    def presign(self, name):
        where = {"Bucket": BUCKET, "Key": self.prefix + name}
        return self.client.generate_presigned_url("get_object", where)


@pytest.fixture
def store(seaweedfs, environment):
    environment.update(AWS_ENDPOINT_URL=seaweedfs[0], AWS_ACCESS_KEY_ID=servers.ACCESS_KEY)
    environment.update(AWS_SECRET_ACCESS_KEY=servers.SECRET_KEY)
    return Store(*seaweedfs)


@pytest.fixture
def gateway(store, origin, environment):
    """A server that can be spoilt, in front of the store. No part overlaps its upload's abort."""
    one_at_a_time = threading.Lock()

    def answer(request):
        with one_at_a_time:
            return relay(request, store.endpoint)

    origin.answer = answer
    environment["AWS_ENDPOINT_URL"] = origin.url
    return origin


@pytest.fixture
def hub(origin, elsewhere, environment, tmp_path):
    environment.update(HF_ENDPOINT=origin.url, HF_HOME=str(tmp_path / "hf"))
    return Hub(origin, elsewhere)
