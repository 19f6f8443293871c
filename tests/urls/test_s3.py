# SPDX-License-Identifier: MIT
"""Reading and writing a store that checks signatures."""

import io
import itertools
import re
import tarfile

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest
import safetensors.numpy

from helpers import (
    MIB,
    fetch,
    fetch_tensors,
    interrupt_when_stalled,
    make_tensors,
    noise,
    refusal,
    report,
    run,
    same_tensors,
    shard,
    stall,
)
from origin import Reply, relay

DATA = noise(100_000)
LARGE = noise(MIB) * 32 + b"the third part"
ODD_NAMES = ["a b", "a+b", "100%", "%41", "весы 重み", "a?b#c", "a&b=<c>", "~!*'(),;:@$"]


def error(status, code, more=""):
    return Reply(status, body=f"<Error><Code>{code}</Code>{more}</Error>".encode())


@pytest.mark.parametrize("name", ODD_NAMES)
def test_odd_keys_are_read_listed_and_written(store, name):
    tensors = make_tensors(count=2)
    url = store.put(f"{name}/{name}.safetensors", safetensors.numpy.save(tensors))
    same_tensors(fetch_tensors(store.url + name), tensors)
    run("load", url, "--out", store.url + name + ".copy")
    assert store.get(name + ".copy") == safetensors.numpy.save(tensors)


@pytest.mark.parametrize("size", [0, 1, len(DATA)])
def test_small_objects_come_and_go(store, size):
    run("load", store.put("f", DATA[:size]), "--out", store.url + "copy")
    assert store.get("copy") == DATA[:size]


def test_a_presigned_url_needs_no_credentials(store, environment):
    store.put("a b", DATA)
    del environment["AWS_ACCESS_KEY_ID"]
    url = store.presign("a b")
    assert fetch(url, "--verify") == DATA
    line = refusal("load", url[:-4] + "0000")
    assert "403" in line
    assert "X-Amz" not in line


def test_refusals_have_their_status_and_remedy(store, environment):
    url = store.put("f", DATA)
    assert "404 NoSuchKey; check the bucket" in refusal("load", url + "x")
    assert "has no safetensors" in refusal("load", url + "x/")
    environment["AWS_SECRET_ACCESS_KEY"] = "hunter2"
    line = refusal("load", url)
    assert "403 SignatureDoesNotMatch; check the credentials" in line
    assert "hunter" not in line
    del environment["AWS_SECRET_ACCESS_KEY"]
    assert "set both or neither" in refusal("load", url)
    del environment["AWS_ACCESS_KEY_ID"]
    assert "had no credentials" in refusal("load", url)


def signature_by_botocore(origin, request, secret, token, region):
    names = re.search(r"SignedHeaders=([^,]+)", request.headers["Authorization"])[1].split(";")
    copy = botocore.awsrequest.AWSRequest(
        request.method, origin.url + request.target, {n: request.headers[n] for n in names}
    )
    copy.context["timestamp"] = request.headers["x-amz-date"]
    signer = botocore.auth.S3SigV4Auth(
        botocore.credentials.Credentials("id", secret, token), "s3", region
    )
    return signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)


def test_a_token_is_signed_and_the_buckets_region_is_learnt(origin, environment):
    secret, token = "s" * 70, "t/+=" * 300
    environment.update(AWS_ENDPOINT_URL_S3=origin.url + "/", AWS_REGION="eu-west-1")
    environment.update(
        AWS_ACCESS_KEY_ID="id", AWS_SECRET_ACCESS_KEY=secret, AWS_SESSION_TOKEN=token
    )
    origin.put("bucket/f", DATA)
    origin.spoil(
        lambda request, reply: Reply(301, {"x-amz-bucket-region": "ap-south-2"}),
        lambda request: "/ap-south-2/" not in request.headers["Authorization"],
    )
    assert fetch("s3://bucket/f") == DATA
    for request, region in zip(origin.log, ["eu-west-1"] + 9 * ["ap-south-2"], strict=False):
        assert request.headers["x-amz-security-token"] == token
        assert "x-amz-security-token" in request.headers["Authorization"]
        expected = signature_by_botocore(origin, request, secret, token, region)
        assert request.headers["Authorization"].endswith(f"Signature={expected}")


def test_a_redirect_gets_no_signature_and_no_token(origin, elsewhere, environment):
    environment.update(AWS_ENDPOINT_URL=origin.url, AWS_ACCESS_KEY_ID="hunter1")
    environment.update(AWS_SECRET_ACCESS_KEY="hunter2", AWS_SESSION_TOKEN="hunter3")
    origin.answer = lambda request: Reply(307, {"Location": elsewhere.put("f", DATA)})
    assert fetch("s3://bucket/f") == DATA
    assert not any("hunter" in str(request.headers) for request in elsewhere.log)


def test_a_refusal_that_repeats_the_request_shows_no_secret(origin, environment):
    environment.update(AWS_ENDPOINT_URL=origin.url, AWS_ACCESS_KEY_ID="hunter1")
    environment.update(AWS_SECRET_ACCESS_KEY="hunter2", AWS_SESSION_TOKEN="hunter3")
    origin.answer = lambda request: error(400, "ExpiredToken", str(request.headers))
    line = refusal("load", "s3://bucket/f")
    assert "renew the credentials" in line
    assert "hunter" not in line


@pytest.mark.parametrize("path", ["model", "model/", "model/model.safetensors.index.json"])
def test_a_prefix_is_a_models_directory(store, path):
    tensors = make_tensors()
    decoy = safetensors.numpy.save(make_tensors(seed=1))
    others = {"config.json": b"{}", "model.fp16.safetensors": decoy, "old/model.safetensors": decoy}
    store.put_all(shard(tensors) | others, "model/")
    same_tensors(fetch_tensors(store.url + path), tensors)


def test_a_variant_is_chosen_under_a_prefix(store):
    files = {"model.safetensors": make_tensors(), "model.fp16.safetensors": make_tensors(seed=1)}
    store.put_all({name: safetensors.numpy.save(tensors) for name, tensors in files.items()})
    same_tensors(fetch_tensors(store.url, "--variant", "fp16"), files["model.fp16.safetensors"])


def test_a_listing_goes_over_all_its_pages(store, gateway):
    tensors = make_tensors(count=2)
    files = {f"a{i:04}.txt": b"" for i in range(1000)}
    store.put_all(files | {"z.safetensors": safetensors.numpy.save(tensors)})
    same_tensors(fetch_tensors(store.url), tensors)
    assert any("continuation-token" in request.query for request in gateway.log)


def listing(keys, more=""):
    entries = "".join(f"<Contents><Key>{key}</Key><Size>9</Size></Contents>" for key in keys)
    return Reply(200, body=f"<ListBucketResult>{entries}{more}</ListBucketResult>".encode())


def test_a_listing_leads_nowhere_else(origin, elsewhere, environment, tmp_path):
    environment["AWS_ENDPOINT_URL"] = origin.url
    tensors = make_tensors(count=1)
    origin.put("bucket/m/é&+%41.safetensors", safetensors.numpy.save(tensors))
    strays = [f"{tmp_path}/x", f"{elsewhere.url}/x", "m/../x", f"m/{elsewhere.url}/x", "other/x"]
    keys = [f"{stray}.safetensors" for stray in strays] + ["m/&#233;&amp;+%41.safetensors", "m/.."]
    origin.spoil(lambda request, reply: listing(keys), lambda request: request.query)
    same_tensors(fetch_tensors("s3://bucket/m/"), tensors)
    assert not any(request.path.endswith("x.safetensors") for request in origin.log)
    assert not elsewhere.log


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, body=b"<html>Sign in</html>"),
        listing([], "<IsTruncated>true</IsTruncated>"),
        listing(
            [], "<IsTruncated>true</IsTruncated><NextContinuationToken>1</NextContinuationToken>"
        ),
        listing(["m/&#0;"]),
    ],
)
def test_a_bad_listing_is_refused(origin, environment, reply):
    environment["AWS_ENDPOINT_URL"] = origin.url
    origin.spoil(lambda *_: reply, lambda request: request.query)
    assert "cannot list s3://bucket/m/" in refusal("load", "s3://bucket/m/")


def test_a_tar_shard_is_scanned_in_few_requests(store, gateway):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for i in range(400):
            member = tarfile.TarInfo(f"{i}.jpg")
            member.size = 30_000 + i
            tar.addfile(member, io.BytesIO(noise(member.size, i)))
    url = store.put("0.tar", archive.getvalue())
    run("inspect", url)
    assert len(gateway.log) < 40
    batches = report("batches", url, "--member", "jpg", "--batch", 50, "--verify")
    assert batches["records"] == 400


def test_each_object_is_a_record(store):
    urls = [store.put(f"{i}.jpg", noise(1000 * i, i)) for i in range(40)]
    batches = report("batches", "--files", *urls, "--batch", 8, "--seed", 1, "--verify")
    assert batches["bytes"] == sum(1000 * i for i in range(40))


@pytest.fixture
def large(tmp_path):
    (tmp_path / "large").write_bytes(LARGE)
    return tmp_path / "large"


def is_part(request):
    return "partNumber" in request.query


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


@pytest.mark.parametrize(("size", "parts"), [(16 * MIB, 0), (32 * MIB, 2), (len(LARGE), 3)])
def test_a_large_save_goes_in_parts(store, gateway, large, size, parts):
    run("load", large, "--length", size, "--out", store.url + "f")
    assert store.get("f") == LARGE[:size]
    assert sum(map(is_part, gateway.log)) == parts
    assert not store.open_uploads()


def test_tensors_are_saved(store):
    tensors = make_tensors(count=5, rows=4000)
    url = store.put("in.safetensors", safetensors.numpy.save(tensors))
    run("load", url, "--tensors", "--save", store.url + "out.safetensors")
    same_tensors(safetensors.numpy.load(store.get("out.safetensors")), tensors)


def test_every_step_of_an_upload_is_retried(store, gateway, large):
    seen = set()

    def answer(request):
        is_first = request.target not in seen
        seen.add(request.target)
        if is_first and is_completion(request):
            return error(200, "InternalError")
        if is_first and request.query.get("partNumber") == "2":
            return Reply(200, cut_at=-1, ending="reset")
        return error(503, "SlowDown") if is_first else relay(request, store.endpoint)

    gateway.answer = answer
    run("load", large, "--out", store.url + "f")
    assert store.get("f") == LARGE


@pytest.mark.parametrize("step", [is_part, is_completion])
def test_a_failed_upload_is_aborted_and_the_old_object_stands(store, gateway, large, step):
    honest, count = gateway.answer, itertools.count(1 if step is is_completion else 0)
    gateway.answer = lambda r: error(403, "AccessDenied") if step(r) and next(count) else honest(r)
    line = refusal("load", large, "--out", store.put("f", b"old"))
    assert "403 AccessDenied" in line
    store.await_abort()
    assert store.get("f") == b"old"
    assert any(request.method == "DELETE" for request in gateway.log)


def test_ctrl_c_aborts_an_upload(store, gateway, large):
    gateway.spoil(stall, is_part)
    interrupt_when_stalled(gateway, "load", large, "--out", store.url + "f")
    store.await_abort()
    assert store.names() == []
