"""The connections and clients that all of a server's models share."""

import asyncio
import os
import ssl
import threading
from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypeVar

import aiohttp
import certifi
from langchain_core.language_models import BaseChatModel

T = TypeVar("T")

CONNECT_SECONDS = 10
MAX_CLIENTS = 256
"""LangChain models kept, one for each config and per-request key."""


@cache
def tls_context() -> ssl.SSLContext:
    """Trust SSL_CERT_FILE and SSL_CERT_DIR, else the system's authorities and certifi's. Blocks once."""
    context = ssl.create_default_context()
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_verify_locations(certifi.where())
    return context


class Clients:
    """What belongs to one event loop. Nothing keeps cookies, which would pass from one caller to the next."""

    def __init__(self) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )
        self._tls: asyncio.Future[ssl.SSLContext] | None = None
        self._sdk_client: Any = None
        self._models: OrderedDict[Hashable, BaseChatModel] = OrderedDict()
        self._building = asyncio.Lock()

    async def tls(self) -> ssl.SSLContext:
        if self._tls is None:
            self._tls = asyncio.get_running_loop().run_in_executor(None, tls_context)
        return self._tls.result() if self._tls.done() else await asyncio.shield(self._tls)

    def sdk_client(self) -> Any:
        """The HTTP client for OpenAI's and Anthropic's SDKs. Blocks once."""
        if self._sdk_client is None:
            import httpx2

            self._sdk_client = httpx2.AsyncClient(
                verify=tls_context(),
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                follow_redirects=True,
            )
        return self._sdk_client

    async def model(self, key: Hashable, build: Callable[[], BaseChatModel]) -> BaseChatModel:
        if key not in self._models:
            async with self._building:
                if key not in self._models:
                    self._models[key] = await asyncio.to_thread(build)
                    if len(self._models) > MAX_CLIENTS:
                        self._models.popitem(last=False)
        self._models.move_to_end(key)
        return self._models[key]

    async def aclose(self) -> None:
        await self.session.close()
        if self._sdk_client is not None:
            await self._sdk_client.aclose()
        for model in self._models.values():
            await _close(model)


async def _close(model: Any) -> None:
    """Close the client of a class that takes no shared one. Most have no public way."""
    kind = type(model).__name__
    if kind == "ChatGoogleGenerativeAI":
        await model.aclose()
    elif kind in ("ChatOllama", "ChatAnthropicBedrock"):
        await model._async_client.close()
    elif kind in ("ChatBedrock", "ChatBedrockConverse"):
        model.client.close()


class Pool:
    """A server has one loop, but a tool may call a model from a thread, or from a loop of its own."""

    def __init__(self) -> None:
        self._open: dict[asyncio.AbstractEventLoop, tuple[Clients, AsyncGenerator[Clients]]] = {}
        self._home: tuple[asyncio.AbstractEventLoop, int] | None = None

    async def clients(self) -> Clients:
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            lifetime = self._lifetime(loop)
            self._open[loop] = await anext(lifetime), lifetime
        return self._open[loop][0]

    async def _lifetime(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[Clients]:
        # A generator, because a loop closes those when it ends.
        clients = Clients()
        try:
            yield clients
        finally:
            self._open.pop(loop, None)
            await clients.aclose()

    async def aclose(self) -> None:
        if opened := self._open.get(asyncio.get_running_loop()):
            await opened[1].aclose()

    def note_loop(self) -> None:
        """Remember the running loop, if there is one, as the place for synchronous calls."""
        if self._home is None or self._home[0].is_closed():
            try:
                self._home = asyncio.get_running_loop(), threading.get_ident()
            except RuntimeError:
                self._home = None

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        """Wait for a call from synchronous code. It runs on the server's loop, unless this is its thread."""
        if self._home and self._home[0].is_running() and self._home[1] != threading.get_ident():
            return asyncio.run_coroutine_threadsafe(call, self._home[0]).result()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, asyncio.run, call).result()
