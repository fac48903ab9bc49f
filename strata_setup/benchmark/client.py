"""Requests to Strata's server. `http.client` knows no proxies or redirects, so a key goes nowhere else."""

import ipaddress
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Annotated, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec

from strata_setup.benchmark.errors import ServerFailed
from strata_setup.errors import BadInput

T = TypeVar("T")
LOOPBACK = "127.0.0.1"
HEALTH_SECONDS = 10.0
_MAX_REPLY = 1 << 20
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
_Milliseconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class NoAnswer(ServerFailed):
    """Nothing listens there, or it did not finish its reply."""


class Address(NamedTuple):
    """Where a server listens."""

    host: str
    port: int
    is_https: bool = False
    prefix: str = ""  # where a proxy serves it below a path

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.is_https else 'http'}://{host}:{self.port}{self.prefix}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class Health(msgspec.Struct):
    """The server's reply to `/health`."""

    status: str
    loaded: bool = True  # early servers answer only once they are
    max_context: _Count | None = None
    model: str | None = None


class Timings(msgspec.Struct):
    """How long a request took, by the engine's own clock."""

    prompt_n: _Count  # tokens read now
    prompt_ms: _Milliseconds
    cache_n: _Count = 0  # tokens reused
    predicted_n: _Count | None = None
    predicted_ms: _Milliseconds | None = None

    @property
    def prompt_tokens(self) -> int:
        return self.cache_n + self.prompt_n


class _Message(msgspec.Struct):
    content: str | None = None
    reasoning_content: str | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None


class _Reply(msgspec.Struct):
    timings: Timings | None = None
    choices: list[_Choice] = []


def address_of(url: str) -> Address:
    """Parse a server's URL, which may end in `/v1`. Errors never repeat it, since it may hold a key."""
    expected = BadInput("--url is not an address such as http://127.0.0.1:8080")
    try:
        parts = urlsplit(url.strip())
        port = parts.port or (443 if parts.scheme == "https" else 80)
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise expected from None
    if "@" in parts.netloc or parts.query:
        raise BadInput(
            "--url takes no key, password or query", "put the key into the variable STRATA_API_KEY"
        )
    is_plain = parts.path.isascii() and parts.geturl().isprintable() and " " not in parts.geturl()
    if parts.scheme not in ("http", "https") or not parts.hostname or not is_plain:
        raise expected
    return Address(parts.hostname, port, parts.scheme == "https", parts.path.rstrip("/").removesuffix("/v1"))


def free_address() -> Address:
    """Find a port on loopback that nothing listens on."""
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return Address(LOOPBACK, probe.getsockname()[1])


class Client:
    """A client of one server. While it waits, it keeps calling `watch`, which raises to give up."""

    def __init__(
        self, address: Address, key: str | None = None, watch: Callable[[], None] = lambda: None
    ) -> None:
        if key and not (key.isascii() and key.isprintable()):
            raise BadInput("the server's key has characters that an HTTP header cannot hold")
        self._address, self._watch = address, watch
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {key}"} if key else {}
        )

    def health(self) -> Health:
        return self._ask("/health", None, Health, HEALTH_SECONDS)

    def chat(self, model: str | None, text: str, new_tokens: int, seconds: float) -> tuple[Timings, str]:
        """Send one prompt, and return how long the engine took, and what the model wrote."""
        request = {
            "model": model or "strata",
            "messages": [{"role": "user", "content": text}],
            "max_tokens": new_tokens,
            "temperature": 0,
            "reasoning_effort": "none",
            "chat_template_kwargs": {"enable_thinking": False},
        }
        reply = self._ask("/v1/chat/completions", msgspec.json.encode(request), _Reply, seconds)
        if not reply.timings:
            message = "the server's reply has no timings: it runs the mock engine, or is not Strata's"
            raise ServerFailed(message, "start Strata's server with --engine strata")
        messages = (choice.message for choice in reply.choices if choice.message)
        parts = (part for message in messages for part in (message.reasoning_content, message.content))
        return reply.timings, " ".join(filter(None, parts))

    def _ask(self, route: str, body: bytes | None, kind: type[T], seconds: float) -> T:
        status, data = self._await_reply(route, body, seconds)
        if status in (401, 403):
            fix = "put its key into the variable STRATA_API_KEY"
            raise ServerFailed(f"the server at {self._address} wants another key (status {status})", fix)
        if 300 <= status < 400:
            fix = "give --url the server's own address"
            raise ServerFailed(f"{self._address}{route} redirects, and we follow no redirect", fix)
        if status != 200:
            said = " ".join(data.decode(errors="replace").split())
            raise ServerFailed(f"the server answered {route} with status {status}: {said}")
        try:
            return msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ServerFailed(f"the server's reply to {route} is not as Strata's: {error}") from None

    def _await_reply(self, route: str, body: bytes | None, seconds: float) -> tuple[int, bytes]:
        """Send a request from a thread, and wait for its status and body.

        A socket's own timeout lets a reply trickle for ever, and on Windows keeps Ctrl-C out.
        """
        self._watch()
        reply: Future[tuple[int, bytes]] = Future()

        def exchange() -> None:
            try:
                reply.set_result(self._exchange(route, body, seconds + 1))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=exchange, daemon=True).start()
        deadline = time.monotonic() + seconds
        while not wait([reply], timeout=0.2).done:
            self._watch()
            if time.monotonic() > deadline:
                raise NoAnswer(f"the server gave no reply to {route} within {seconds:.0f} seconds")
        return reply.result()

    def _exchange(self, route: str, body: bytes | None, seconds: float) -> tuple[int, bytes]:
        import http.client  # with TLS it takes 2.5 MB, which `check` does without

        kind = http.client.HTTPSConnection if self._address.is_https else http.client.HTTPConnection
        connection = kind(self._address.host, self._address.port, timeout=seconds)
        try:
            method, headers = ("POST", self._headers) if body else ("GET", {})
            connection.request(method, self._address.prefix + route, body, headers)
            with connection.getresponse() as response:
                return response.status, response.read(_MAX_REPLY)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise NoAnswer(f"no reply from {self._address}{route}: {cause}") from None
        finally:
            connection.close()
