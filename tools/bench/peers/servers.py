# SPDX-License-Identifier: MIT
"""Servers on loopback, for the benchmark and the tests of URLs."""

import contextlib
import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ACCESS_KEY, SECRET_KEY = "loopback", "a/secret+for=loopback/only"
_STARTUP_SECONDS = 120

_NGINX = """
daemon off; user {user}; worker_processes {workers}; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off; sendfile on; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{plain} reuseport; listen 127.0.0.1:{tls} ssl reuseport;
        ssl_certificate {certificate}; ssl_certificate_key {key}; ssl_buffer_size 64k;
        root {root};
    }}
}}
"""


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def make_certificate(directory: Path) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1 that is its own authority, and its key."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    command = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ["-subj", "/CN=loopback", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", str(certificate), "-keyout", str(key)]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return certificate, key


@contextlib.contextmanager
def _running(command: list[str], directory: Path, try_it: Callable[[], object]) -> Iterator[None]:
    """try_it raises until the server is ready."""
    log = directory / "log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, cwd=directory, stdout=output, stderr=output, start_new_session=True
        )
    try:
        give_up = time.monotonic() + _STARTUP_SECONDS
        while True:
            try:
                try_it()
                break
            except Exception as error:
                if server.poll() is not None or time.monotonic() > give_up:
                    said = log.read_text(errors="replace")[-2000:]
                    raise RuntimeError(f"{command[0]} did not start: {said}") from error
                time.sleep(0.05)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextlib.contextmanager
def nginx(
    root: Path, directory: Path, tls: tuple[Path, Path], workers: int = 1
) -> Iterator[tuple[str, str]]:
    """Serves the root, and gives its URLs without and with TLS."""
    plain, secure = free_ports(2)
    settings = {"user": getpass.getuser(), "workers": workers, "root": root}
    (directory / "nginx.conf").write_text(
        _NGINX.format(plain=plain, tls=secure, certificate=tls[0], key=tls[1], **settings)
    )
    command = ["nginx", "-p", str(directory), "-c", "nginx.conf", "-e", "stderr"]
    with _running(
        command, directory, lambda: socket.create_connection(("127.0.0.1", secure)).close()
    ):
        yield f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}"


@contextlib.contextmanager
def distant(root: Path, directory: Path, processes: int) -> Iterator[str]:
    """Serves the root as distant.py describes, and gives its URL."""
    (port,) = free_ports(1)
    script = Path(__file__).absolute().with_name("distant.py")
    command = [sys.executable, str(script), str(root), str(port), str(processes)]
    with _running(
        command, directory, lambda: socket.create_connection(("127.0.0.1", port)).close()
    ):
        yield f"http://127.0.0.1:{port}"


def s3_client(endpoint: str) -> Any:
    import botocore.config
    import botocore.session

    config = botocore.config.Config(
        signature_version="s3v4",
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",
    )
    return botocore.session.Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        config=config,
    )


@contextlib.contextmanager
def seaweedfs(directory: Path, bucket: str) -> Iterator[str]:
    """Runs a store that checks signatures and has the bucket, and gives its endpoint."""
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    user = {"name": "owner", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = ("s3", "master", "volume", "filer")
    options = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = free_ports(len(options))
    command = ["weed", "server", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
    command += ["-master.peers=none", "-volume.max=100", "-volume.minFreeSpace=100MiB"]
    command += [f"-{part}.localSocket={part}.sock" for part in ("s3", "filer")]
    command += [f"-{option}={port}" for option, port in zip(options, ports, strict=True)]
    endpoint = f"http://127.0.0.1:{ports[0]}"
    client = s3_client(endpoint)

    def write_an_object() -> None:
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=bucket)
        client.put_object(Bucket=bucket, Key="ready", Body=b"ready")
        # For its first seconds the store holds up every write that follows the first.
        client.put_object(Bucket=bucket, Key="ready", Body=bytes(1 << 20))

    with _running(command, directory, write_an_object):
        yield endpoint
