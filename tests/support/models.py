"""A stand-in for a model provider. It answers any role at full length, from the schema and the prompt's own figures.

    with Models(delay_s=0.5) as models:
        bullpen("propose", ..., *models.flags)         # On a loopback port, with no key, or
        models.mount(proxy); env |= models.env         # as api.groq.com, on the free tier.
        models.on("trader", lambda call: "Buy it all.")
        models.calls                                   # Every request, in order.

By default it rates every symbol a candidate and buys it. `model_rules.py` holds it to one provider's rules.
"""

import json
import math
import re
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.proxy import Request, Response

QUICK, DEEP = "openai/gpt-oss-20b", "openai/gpt-oss-120b"
# Denser than real tokenizers on prose, and about right on figures and JSON.
CHARS_A_TOKEN = 3.5
REASONING_TOKENS = 250
_FILLER = "The evidence shown supports this view, although it covers only the past and could change quickly. "
_IN_PROMPT = "Answer with JSON that fits this schema: "
_ROLE = re.compile(r"^You are the (\w+)(?: (analyst|manager))?", re.MULTILINE)


def tokens_in(text):
    return math.ceil(len(text) / CHARS_A_TOKEN)


@dataclass
class Call:
    request: Request
    body: dict
    began: float
    ended: float = math.inf
    status: int = 0
    tokens: int = 0

    @property
    def model(self):
        return self.body["model"]

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    @property
    def cap(self):
        return self.body.get("max_completion_tokens") or self.body["max_tokens"]

    @property
    def sent_schema(self):
        described = self.body.get("response_format", {}).get("json_schema") or self.body.get("output_config", {}).get(
            "format"
        )
        return described["schema"] if described else None

    @property
    def schema(self):
        return self.sent_schema or json.JSONDecoder().raw_decode(self.prompt.partition(_IN_PROMPT)[2])[0]

    @property
    def text(self):
        """All that the model reads, the schema included."""
        schema = json.dumps(self.sent_schema, separators=(",", ":")) if self.sent_schema else ""
        return self.body.get("system", "") + "".join(each["content"] for each in self.body["messages"]) + schema

    @property
    def role(self):
        if described := self.body.get("response_format", {}).get("json_schema"):
            return described["name"]
        return "_".join(filter(None, found.groups())) if (found := _ROLE.search(self.prompt)) else ""

    @property
    def symbol(self):
        return found[1] if (found := re.match(r"Evidence on (\S+),", self.prompt)) else ""

    def good_answer(self):
        return _Writer(self.prompt).write("", self.schema)


class _Writer:
    """Fills each text to its bound, and gives as many claims as the prompt asks for."""

    def __init__(self, prompt):
        self.prompt = prompt
        self.sources = {
            source: {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", figures)}
            for source, figures in re.findall(r"^\[(\S+)\] as of \S+ (.*)$", prompt, re.MULTILINE)
        }

    def write(self, name, schema):
        fixed = {"stance": "bullish", "rating": "candidate", "confidence": 0.8, "horizon_days": "20", "is_new": True}
        if name in fixed:
            return fixed[name]
        if name in ("claims", "ideas", "calls"):
            return getattr(self, name)(schema["items"]["properties"])
        if name == "unknowns":
            return [_prose(120)] * 3
        if schema["type"] == "number":  # The league's probability, which differs by the stock and the prompt.
            return 0.3 + zlib.crc32(f"{name}{self.prompt}".encode()) % 41 / 100
        if schema["type"] == "object":
            return {field: self.write(field, each) for field, each in schema["properties"].items()}
        lengths = {"thesis": 400, "counterargument": 300, "invalidation": 200}
        return _prose(schema.get("maxLength", lengths.get(name, 450)))

    def claims(self, fields):
        sources, claims = fields["source"]["enum"], []
        for number in range(3):
            source = sources[number % len(sources)]
            figures = [{"name": name, "value": value} for name, value in self.sources[source].items()]
            figures = [] if source.endswith(":news") else figures[3 * number :][:3] or figures[:3]
            claim = {"text": _prose(200), "source": source, "figures": figures}
            claims.append({name: claim[name] for name in fields})
        return claims

    def ideas(self, fields):
        new = [symbol for symbol in fields["symbol"]["enum"] if f"Held: {symbol}," not in self.prompt]
        return [{"symbol": symbol, "reason": _prose(200), "action": "buy", "size": "full"} for symbol in new]

    def calls(self, fields):
        actions = {s: "buy" if f"\nbuy {s} (" in self.prompt else "sell" for s in fields["symbol"]["enum"]}
        return [{"symbol": s, "action": action, "halve": False, "confidence": 0.8} for s, action in actions.items()]


def _prose(length):
    return (_FILLER * 10)[:length].rsplit(" ", 1)[0]


def error(status, code, message, **headers):
    body = {"error": {"message": message, "type": "invalid_request_error", "code": code}}
    return Response(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


def completion(call, text, ending=None):
    """In the dialect that was asked in."""
    used = tokens_in(call.text), min(call.cap, tokens_in(text) + REASONING_TOKENS)
    call.tokens, common = sum(used), {"id": "stand-in", "model": call.model}
    if call.request.path.endswith("/messages"):
        usage = {"input_tokens": used[0], "output_tokens": used[1]}
        turn = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}]}
        return Response(200, common | turn | {"stop_reason": ending or "end_turn", "usage": usage})
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": ending or "stop"}
    usage = {"prompt_tokens": used[0], "completion_tokens": used[1], "total_tokens": sum(used)}
    return Response(200, common | {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage})


class Models:
    def __init__(self, delay_s=0.0):
        self.delay_s = delay_s
        self.env = {"GROQ_API_KEY": "standin-groq-key"}
        self.listed = [{"id": QUICK}, {"id": DEEP}]
        self.calls = []
        self.rules = []  # Each takes a Call, and returns a refusal or None.
        self._hooks, self._lock, self._crashes = [], threading.Lock(), []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.models = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.flags = ["--provider", "groq", "--base-url", self.url]

    def mount(self, proxy, host="api.groq.com"):
        proxy.mount(host, self.handle)

    def on(self, role, act, *, times=math.inf, symbol=None):
        """`act(call)` gives a Response, text, an answer, or None for the good answer. The role "*" is any."""
        self._hooks.append({"role": role, "symbol": symbol, "act": act, "times": times})

    def change(self, role, **fields):
        """The good answer, with these fields in place of its own."""
        self.on(role, lambda call: call.good_answer() | fields)

    def heal(self):
        self._hooks.clear()

    def asked(self, role):
        return [call for call in self.calls if call.role == role]

    def in_series(self):
        """The longest chain of calls in which each began after the one before had ended."""
        length, free_at = 0, -math.inf
        for call in sorted(self.calls, key=lambda call: call.ended):
            if call.began >= free_at:
                length, free_at = length + 1, call.ended
        return length

    def handle(self, request):
        if request.method == "GET":
            return Response(200, {"object": "list", "data": self.listed})
        call = Call(request, request.json(), time.monotonic())
        with self._lock:
            self.calls.append(call)
            refusal = next(filter(None, (rule(call) for rule in self.rules)), None)
            act = None if refusal else self._hook(call)
        response = refusal or self._answer(call, act(call) if act else None)
        time.sleep(max(0, call.began + self.delay_s - time.monotonic()))
        call.status, call.ended = response.status, time.monotonic()
        return response

    def _hook(self, call):
        for hook in self._hooks:
            if hook["role"] in ("*", call.role) and hook["symbol"] in (None, call.symbol) and hook["times"] > 0:
                hook["times"] -= 1
                return hook["act"]
        return None

    def _answer(self, call, given):
        if isinstance(given, Response):
            return given
        return completion(call, given if isinstance(given, str) else json.dumps(given or call.good_answer()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._crashes:
            raise self._crashes[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """Tests kill clients at any moment."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            response = self.server.models.handle(Request("127.0.0.1", self.command, self.path, self.headers, body))
        except Exception as crash:
            self.server.models._crashes.append(crash)
            response = error(500, "crash", repr(crash))
        content = json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(content)} | response.headers
        ).items():
            self.send_header(name, str(value))
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass
