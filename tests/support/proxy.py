"""A loopback HTTPS proxy that answers for any host name mounted on it, and refuses every other.

It never opens a connection of its own: after CONNECT it speaks TLS itself, with a certificate from a throwaway CA.

    with Proxy() as proxy:
        proxy.mount("api.example.com", lambda request: Response(200, {"ok": True}))
        subprocess.run(command, env=os.environ | proxy.env)
"""

import json
import ssl
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import trustme


@dataclass
class Request:
    host: str
    method: str
    target: str  # The path and query as they were sent.
    headers: Message
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    status: int = 200
    body: object = b""  # Bytes and text are sent as they are, and anything else as JSON.
    headers: dict = field(default_factory=dict)


class HangUp(Exception):
    """Raised by a handler to close the connection without an answer."""


class Proxy:
    """A handler takes a Request and returns a Response. One that crashes fails the test when the proxy closes."""

    def __init__(self, latency_s=0.0):
        self.latency_s = latency_s
        self.requests = []
        self.refused = []  # Hosts that were asked for and are not mounted.
        self.crashes = []
        self.handlers = {}
        self.contexts = {}
        self._authority = trustme.CA()
        self._folder = tempfile.TemporaryDirectory()
        self.ca_file = Path(self._folder.name) / "ca.pem"
        self._authority.cert_pem.write_to_path(self.ca_file)
        self._server = _Server(("127.0.0.1", 0), _Tunnel)
        self._server.proxy = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def mount(self, host, handler):
        if host not in self.contexts:
            self.contexts[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._authority.issue_cert(host).configure_cert(self.contexts[host])
        self.handlers[host] = handler

    @property
    def env(self):
        """Both spellings, because the lower-case ones win where a machine has set them."""
        routes = {"HTTPS_PROXY": f"http://127.0.0.1:{self._server.server_port}", "NO_PROXY": "127.0.0.1,localhost"}
        trust = dict.fromkeys(("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"), str(self.ca_file))
        return routes | {name.lower(): value for name, value in routes.items()} | trust

    def route(self, monkeypatch):
        """Sends this process's own HTTPS through the proxy."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()
        if self.crashes:
            raise self.crashes[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Tunnel(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        proxy, host = self.server.proxy, self.path.rpartition(":")[0]
        if host not in proxy.handlers:
            proxy.refused.append(host)
            self.send_error(403, "No stand-in is mounted for this host")
            return
        self.send_response(200)
        self.end_headers()
        # Tests kill clients at any moment.
        with suppress(OSError), proxy.contexts[host].wrap_socket(self.connection, server_side=True) as secured:
            _Exchange(secured, (host, 443), self.server)

    def log_message(self, *_):
        pass


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self):
        proxy, host = self.server.proxy, self.client_address[0]
        length = int(self.headers.get("Content-Length", 0))
        request = Request(host, self.command, self.path, self.headers, self.rfile.read(length))
        if len(request.body) < length:
            self.close_connection = True
            return
        proxy.requests.append(request)
        try:
            response = proxy.handlers[host](request)
        except HangUp:
            self.close_connection = True
            return
        except Exception as crash:
            proxy.crashes.append(crash)
            response = Response(500, f"The stand-in crashed: {crash!r}")
        time.sleep(proxy.latency_s)
        self.send(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def send(self, response):
        body, kind = response.body, "text/plain"
        if not isinstance(body, bytes | str):
            body, kind = json.dumps(body), "application/json"
        body = body.encode() if isinstance(body, str) else body
        self.send_response(response.status)
        for name, value in ({"Content-Type": kind, "Content-Length": len(body)} | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
