# SPDX-License-Identifier: MIT
"""A server on loopback that acts like a distant object store.

usage: distant.py ROOT PORT PROCESSES

Each reply starts 30 ms after its request, and no connection gets more than 100 MB/s. nginx cannot
do that, since its limit lets the first second's bytes go at once.
"""

import contextlib
import os
import re
import socket
import sys
import threading
import time
from pathlib import Path

DELAY_SECONDS, BYTES_PER_SECOND = 0.03, 100e6
_STEP = 512 << 10


def _answer(connection: socket.socket, root: Path, request: str) -> None:
    """No byte is sent before the time at which it would have arrived."""
    start = time.monotonic() + DELAY_SECONDS
    path, asked = root / request.split()[1].lstrip("/"), re.search(r"bytes=(\d+)-(\d+)", request)
    time.sleep(DELAY_SECONDS)
    if not asked or ".." in path.parts or not path.is_file():
        connection.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
        return
    with path.open("rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        first, end = int(asked[1]), min(int(asked[2]) + 1, status.st_size)
        headers = (
            f'HTTP/1.1 206 Partial Content\r\nETag: "{status.st_mtime_ns}"\r\n'
            f"Content-Range: bytes {first}-{end - 1}/{status.st_size}\r\n"
            f"Content-Length: {end - first}\r\n\r\n"
        )
        connection.sendall(headers.encode())
        at = first
        while at < end:
            stop = min(at + _STEP, end)
            if (early := start + (stop - first) / BYTES_PER_SECOND - time.monotonic()) > 0:
                time.sleep(early)
            at += os.sendfile(connection.fileno(), file.fileno(), at, stop - at)


def _serve(connection: socket.socket, root: Path) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection, contextlib.suppress(OSError):
        request = b""
        while more := connection.recv(65536):
            request += more
            if request.endswith(b"\r\n\r\n"):
                _answer(connection, root, request.decode())
                request = b""


def main() -> None:
    root, port, processes = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    for _ in range(processes - 1):
        if not os.fork():
            break
    listener = socket.create_server(("127.0.0.1", port), backlog=1024, reuse_port=True)
    while True:
        threading.Thread(target=_serve, args=(listener.accept()[0], root), daemon=True).start()


if __name__ == "__main__":
    main()
