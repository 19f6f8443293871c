# SPDX-License-Identifier: MIT
"""A server that tells the truth until a test has it misbehave."""

import contextlib
import dataclasses
import hashlib
import http.client
import http.server
import re
import socket
import ssl
import struct
import threading
import urllib.parse


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: http.client.HTTPMessage
    body: bytes
    port: int  # The client's port tells its connections apart.
    sent: int = 0

    @property
    def path(self):
        return urllib.parse.unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(urllib.parse.parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def range(self):
        """The start and the exclusive end, or None."""
        found = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        return found and (int(found[1]), int(found[2]) + 1)

    @property
    def is_open(self):
        """Whether it is the library's first request for a file."""
        return self.range in ((0, 1), (0, 4096), (0, 65536))


@dataclasses.dataclass
class Reply:
    status: int
    headers: dict = dataclasses.field(default_factory=dict)
    body: bytes = b""
    framing: str = "length"  # or "chunks", or "none"
    cut_at: int | None = None  # So many bytes of the body are sent; -1 leaves out the headers too.
    ending: str = "close"  # After a cut, it may also "reset" or "stall".


class File:
    def __init__(self, data):
        self.data, self.tag = data, f'"{hashlib.md5(data).hexdigest()}"'

    def whole(self):
        return Reply(200, {"ETag": self.tag}, self.data)

    def part(self, start, end):
        size, end = len(self.data), min(end, len(self.data))
        if start >= size:
            return Reply(416, {"Content-Range": f"bytes */{size}"})
        headers = {"ETag": self.tag, "Content-Range": f"bytes {start}-{end - 1}/{size}"}
        return Reply(206, headers, self.data[start:end])

    def answer(self, request):
        if request.headers.get("If-Match", self.tag) != self.tag:
            return Reply(412)
        return self.part(*request.range) if request.range else self.whole()


def relay(request, endpoint):
    """Passes a request on as it is, with its Host, so that its signature holds."""
    with contextlib.closing(http.client.HTTPConnection(endpoint.removeprefix("http://"))) as server:
        server.request(request.method, request.target, request.body or None, dict(request.headers))
        answer = server.getresponse()
        framing = ("content-length", "transfer-encoding", "connection")
        headers = {k: v for k, v in answer.getheaders() if k.lower() not in framing}
        return Reply(answer.status, headers, answer.read())


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _serve(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError("the client has hung up within its request")
        request = Request(self.command, self.path, self.headers, body, self.client_address[1])
        self.server.log.append(request)
        reply = self.server.answer(request)
        request.sent = len(reply.body[: reply.cut_at])
        if reply.cut_at != -1:
            self._send(reply)
        if reply.cut_at is not None or reply.framing == "none":
            self._break_off(reply.ending)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _send(self, reply):
        framings = {
            "length": {"Content-Length": len(reply.body)},
            "chunks": {"Transfer-Encoding": "chunked"},
            "none": {},
        }
        self.send_response_only(reply.status)
        for name, value in (framings[reply.framing] | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        body = b"" if self.command == "HEAD" else reply.body[: reply.cut_at]
        if reply.framing == "chunks":
            last = b"0\r\n\r\n" if reply.cut_at is None else b""
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + last
        self.wfile.write(body)

    def _break_off(self, ending):
        self.close_connection = True
        if ending == "stall":
            self.server.stalled.set()
            self.connection.recv(1)
        elif ending == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()


class Origin(http.server.ThreadingHTTPServer):
    """A test may replace answer, and call serve_file from its own."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files, self.log = {}, []
        self.stalled = threading.Event()
        self.answer = self.serve_file
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        """A client may hang up at any time. Anything else is a fault of the test."""
        with contextlib.suppress(OSError):
            raise

    def put(self, name, data):
        self.files["/" + name] = File(data)
        return f"{self.url}/{urllib.parse.quote(name)}"

    def serve_file(self, request):
        file = self.files.get(request.path)
        return file.answer(request) if file else Reply(404)

    def spoil(self, change, when=lambda request: not request.is_open):
        """change takes a request and its honest reply, and alters that or returns another."""
        honest = self.answer

        def answer(request):
            reply = honest(request)
            return (change(request, reply) or reply) if when(request) else reply

        self.answer = answer

    @property
    def bytes_sent(self):
        return sum(request.sent for request in self.log)
