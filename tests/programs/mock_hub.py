"""A server on loopback that answers file requests as Hugging Face's hub does, or badly."""

from __future__ import annotations

import hashlib
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Request:
    method: str
    path: str
    range: str | None
    authorization: str | None


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    cut_at: int | None = None  # The connection closes after this many bytes,
    hold: threading.Event | None = None  # or waits there for this, and goes on.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        request = Request(
            self.command, self.path, self.headers["Range"], self.headers["Authorization"]
        )
        self.server.requests.append(request)
        reply = self.server.spoil(request, self.server.answer(request))
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        self.wfile.write(reply.body[: reply.cut_at])
        if reply.hold:
            reply.hold.wait()
            self.wfile.write(reply.body[reply.cut_at :])
        self.close_connection = reply.cut_at is not None

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *_: object, **__: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, answer: Callable[[Request], Reply], tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answer = answer
        self.spoil: Callable[[Request, Reply], Reply] = lambda _, reply: reply
        self.requests: list[Request] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_: object, **__: object) -> None:
        """Clients hang up on purpose here."""

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


def serve(request: Request, content: bytes) -> Reply:
    if not request.range:
        return Reply(body=content)
    start = int(request.range.removeprefix("bytes=").removesuffix("-"))
    extent = f"bytes {start}-{len(content) - 1}/{len(content)}"
    return Reply(206, content[start:], {"Content-Range": extent})


class Hub:
    """One repository. `front` serves small files itself, and points to `storage` for weights."""

    def __init__(self, name: str, files: dict[str, bytes], tls: ssl.SSLContext | None = None):
        self.name = name
        self.others: dict[str, Hub] = {}  # Further repositories, by name.
        self.commits: dict[str, dict[str, bytes]] = {}
        self.push(files)
        self.front = Server(self.resolve, tls)
        self.storage = Server(self.stored, tls)

    def push(self, files: dict[str, bytes]) -> None:
        self.main = f"{len(self.commits) + 1:040x}"
        self.commits[self.main] = files

    def stop(self) -> None:
        self.front.stop()
        self.storage.stop()

    def resolve(self, request: Request) -> Reply:
        name, _, rest = request.path[1:].partition("/resolve/")
        if name in self.others:
            return self.others[name].resolve(request)
        revision, _, file = rest.partition("/")
        commit = self.main if revision == "main" else revision
        content = self.commits.get(commit, {}).get(unquote(file))
        if name != self.name or content is None:
            return Reply(404, b"Entry not found")
        if file.endswith(".safetensors"):
            headers = {
                "X-Repo-Commit": commit,
                "X-Linked-ETag": f'"{hashlib.sha256(content).hexdigest()}"',
                "X-Linked-Size": str(len(content)),
                "Location": f"{self.storage.url}/{commit}/{file}",
            }
            return Reply(302, b"Found", headers)
        blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        reply = serve(request, content)
        return replace(
            reply, headers=reply.headers | {"X-Repo-Commit": commit, "ETag": f'W/"{blob}"'}
        )

    def stored(self, request: Request) -> Reply:
        _, commit, file = request.path.split("/")
        reply = serve(request, self.commits[commit][unquote(file)])
        return replace(reply, headers=reply.headers | {"ETag": f'"{"0" * 64}"'})
