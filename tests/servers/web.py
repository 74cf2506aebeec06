"""An HTTP server on loopback whose every reply a test can script."""

import json
import select
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tests.support.waiting import WAIT_SECONDS

DROP = object()


@dataclass
class Request:
    method: str
    target: str
    headers: Any
    body: bytes
    connection: socket.socket

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def json(self):
        return json.loads(self.body)

    def wait_for_hang_up(self):
        return bool(select.select([self.connection], [], [], WAIT_SECONDS)[0])


@dataclass
class Reply:
    """The body is bytes, a generator of bytes to stream, or a value to send as JSON."""

    body: Any = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, self.connection)
        self.server.requests.append(request)
        reply = self.server.routes.get(request.path, Reply(b"Not found", 404))
        reply = reply(request) if callable(reply) else reply
        if reply is DROP:
            self.close_connection = True
            return
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        is_stream = hasattr(reply.body, "__next__")
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
            self.send_header(name, value)
        if is_stream:
            self.send_header("Connection", "close")
            chunks = reply.body
        else:
            chunks = [
                reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            ]
            self.send_header("Content-Length", len(chunks[0]))
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


class WebServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.routes, self.requests, self.connections = {}, [], set()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.closed = threading.Event()
        self._is_stopped = False
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def _accept(self):
        # serve_forever() would poll for its end.
        while not self._is_stopped:
            self.handle_request()

    def __exit__(self, *exc_info):
        self.stop()

    def stop(self):
        if self._is_stopped:
            return
        self._is_stopped = True
        self.closed.set()
        # One last connection wakes the thread that accepts them.
        socket.create_connection(self.server_address).close()
        self._accepting.join()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def hang(self, request):
        self.closed.wait(4 * WAIT_SECONDS)
        return DROP

    def received(self, path):
        return [request for request in self.requests if request.path == path]
