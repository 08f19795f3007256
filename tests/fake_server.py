"""A loopback server for faults, and for the dialects that no real server in the tests speaks.

    with fake_server(lambda messages: {"positive": 0.8, "negative": 0.2}) as server:
        ServerSettings(base_url=server.url)

A token here is a word with the whitespace before it, and a template adds `OVERHEAD` of them.
"""

import json
import math
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, NamedTuple

OVERHEAD = 7
MODEL = "fake"

Json = dict[str, Any]
# "openai" refuses as OpenAI's recent models do; "text" accepts `logprobs` and ignores it;
# "gemini" shows reasoning only in the total of tokens.
Flavour = Literal["plain", "openai", "openai-reasoning", "vllm", "text", "gemini"]


class Fault(NamedTuple):
    status: int
    message: str = "Something broke."
    headers: Mapping[str, str] = {}


class Raw(NamedTuple):
    """The whole body of a 200."""

    body: Json


class Thought(NamedTuple):
    """An answer after hidden reasoning, which counts against the token limit."""

    tokens: int
    answer: str | Mapping[str, float]


# A reply's text, or replies with their probabilities (the likeliest is given), or one of the above.
Answer = str | Mapping[str, float] | Fault | Raw | Thought


class Received(NamedTuple):
    path: str
    headers: dict[str, str]  # Names in lower case.
    body: Json


def tokens(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def token_id(token: str) -> int:
    return zlib.crc32(token.encode())


@dataclass
class FakeServer:
    """Its fields may be changed while it runs."""

    answer: Callable[[list[Json]], Answer]
    flavour: Flavour = "plain"
    latency: float = 0.0
    slots: int = 512
    key: str | None = None  # If set, other keys are refused, and echoed.
    context: int | None = None  # Longer prompts are refused...
    truncate_to: int | None = None  # ...or, with this, silently cut.
    cached_tokens: int = 0
    refuses: Callable[[Json], Fault | None] = lambda body: None
    ignores_limit: bool = False
    url: str = ""
    requests: list[Received] = field(default_factory=list)  # Completions only.
    look_ups: list[Received] = field(default_factory=list)
    billed_input: int = 0
    billed_output: int = 0

    def __post_init__(self):
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(self.slots)

    @property
    def billed_tokens(self) -> int:
        return self.billed_input + self.billed_output

    def respond(self, request: Received) -> Json | Fault:
        if not request.path.partition("?")[0].endswith("/completions"):
            self.look_ups.append(request)
            return self._look_up(request)
        self.requests.append(request)
        sent_key = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.key is not None and sent_key != self.key:
            return Fault(401, f"Incorrect API key provided: {sent_key}")
        if refusal := self._refusal(request.body):
            return Fault(400, refusal)
        if fault := self.refuses(request.body):
            return fault
        with self._slots:
            time.sleep(self.latency)
            return self._complete(request.body)

    def _look_up(self, request: Received) -> Json | Fault:
        if self.flavour == "vllm" and request.path == "/v1/models":
            return {"data": [{"id": MODEL, "owned_by": "vllm", "max_model_len": self.context}]}
        if self.flavour == "vllm" and request.path == "/tokenize":
            return {"tokens": [token_id(token) for token in tokens(request.body["prompt"])]}
        if self.truncate_to and self.context and request.path == "/api/ps":
            return {"models": [{"name": f"{MODEL}:latest", "context_length": self.context}]}
        return Fault(404, "Not found.")

    def _refusal(self, body: Json) -> str | None:
        if not self.flavour.startswith("openai"):
            return None
        unsupported = {"max_tokens", "top_k", "logprob_token_ids"}
        if self.flavour == "openai-reasoning":
            unsupported |= {"temperature", "logprobs", "stop"}
        if names := unsupported & set(body):
            return f"Unsupported parameter: '{min(names)}' is not supported with this model."
        if body.get("top_logprobs", 0) > 5:
            return "Invalid value for 'top_logprobs': must be less than or equal to 5."
        if body.get("max_completion_tokens", 16) < 16:
            return "Could not finish the message because the output limit was reached."
        return None

    def _complete(self, body: Json) -> Json | Fault:
        messages = body.get("messages") or [{"role": "user", "content": body["prompt"]}]
        read = OVERHEAD + sum(len(tokens(message["content"])) for message in messages)
        read += len(tokens(json.dumps(body["tools"]))) if "tools" in body else 0
        if self.truncate_to:
            read = self.truncate_to if read > (self.context or self.truncate_to) else read
        elif self.context and read > self.context:
            return Fault(400, f"This model's maximum context length is {self.context} tokens.")
        answer = self.answer(messages)
        if isinstance(answer, Fault):
            return answer
        if isinstance(answer, Raw):
            with self._lock:
                self.billed_input += answer.body.get("usage", {}).get("prompt_tokens", 0)
                self.billed_output += answer.body.get("usage", {}).get("completion_tokens", 0)
            return answer.body
        hidden = 40 if self.flavour == "openai-reasoning" else 0
        if isinstance(answer, Thought):
            hidden, answer = answer
        chances = {answer: 0.9, "Hmm": 0.01} if isinstance(answer, str) else answer
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 4096
        limit = 4096 if self.ignores_limit else limit
        hidden = min(limit, hidden)
        whole = tokens(max(chances, key=chances.__getitem__))
        written = whole[: limit - hidden]
        text = "".join(written)
        with self._lock:
            self.billed_input += read
            self.billed_output += len(written) + hidden
        choice = {"message": {"content": text}} if "messages" in body else {"text": text}
        choice["finish_reason"] = "stop" if written == whole else "length"
        if body.get("logprobs") and self.flavour != "text" and (written or not whole):
            choice["logprobs"] = self._logprobs(body, chances)
        usage = {
            "prompt_tokens": read,
            "completion_tokens": len(written) + hidden,
            "prompt_tokens_details": {"cached_tokens": min(read, self.cached_tokens)},
            "completion_tokens_details": {"reasoning_tokens": hidden},
        }
        if self.flavour == "gemini":
            total = read + len(written) + hidden
            usage = {
                "prompt_tokens": read,
                "completion_tokens": len(written),
                "total_tokens": total,
            }
        return {"choices": [choice], "usage": usage}

    def _logprobs(self, body: Json, chances: Mapping[str, float]) -> Json:
        first: dict[str, float] = {}
        for reply, chance in chances.items():
            token = next(iter(tokens(reply)), "")
            first[token] = first.get(token, 0) + chance
        ranked = sorted(first.items(), key=lambda item: -item[1])
        if self.flavour == "vllm" and "logprob_token_ids" in body:
            known = {token_id(token): chance for token, chance in ranked}
            named = [token_id(ranked[0][0]), *body["logprob_token_ids"]]
            listed = [(f"token_id:{number}", known.get(number, 1e-9)) for number in named]
        else:
            listed = ranked[: body.get("top_logprobs", body["logprobs"])]
        top = {token: math.log(chance) for token, chance in listed}
        if "messages" not in body:
            return {"top_logprobs": [top]}
        entries = [{"token": token, "logprob": logprob} for token, logprob in top.items()]
        return {"content": [{**entries[0], "top_logprobs": entries}]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionError("The client left in mid-request.")
        body = json.loads(sent or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.fake.respond(Received(self.path, headers, body))
        status, extra_headers = 200, {}
        if isinstance(reply, Fault):
            status, extra_headers = reply.status, reply.headers
            reply = {"error": {"message": reply.message}}
        payload = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **extra_headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST

    def handle(self):
        with suppress(ConnectionError):  # A client may leave without its answer.
            super().handle()

    def log_message(self, *_):
        """Stay quiet."""


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def fake_server(
    answer: Callable[[list[Json]], Answer], flavour: Flavour = "plain", **fields: Any
) -> Iterator[FakeServer]:
    """Serve `answer(messages)`. `fields` are those of `FakeServer`."""
    with _Listener(("127.0.0.1", 0), _Handler) as listener:
        url = f"http://127.0.0.1:{listener.server_port}/v1"
        listener.fake = FakeServer(answer, flavour, url=url, **fields)
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield listener.fake
        finally:
            listener.shutdown()
