"""Reads a page from the public web."""

import asyncio
import re
import socket
from ipaddress import ip_address
from typing import Any

import aiohttp
from langchain_core.tools import ArgsSchema, BaseTool
from pydantic import BaseModel, Field, IPvAnyNetwork, NonNegativeInt, PositiveFloat, PositiveInt
from w3lib.encoding import html_to_unicode
from yarl import URL

from neuro_net.toolbox.addresses import is_public
from neuro_net.toolbox.html_text import text_of_html

CUT = "\n[The rest of the page is left out.]"
_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(r"text/.*|.*[/+](json|xml|yaml)")


class Page(BaseModel):
    url: str = Field(description="The page's full http or https address.")


class FetchPage(BaseTool):
    """Its settings are the constructor's arguments, so that only a file can give them."""

    name: str = "fetch_page"
    description: str = "Fetch a web page and return its text."
    args_schema: ArgsSchema | None = Page

    allow_private: bool | list[IPvAnyNetwork] = False
    max_bytes: PositiveInt = 2 * 2**20
    max_characters: PositiveInt = 20_000
    max_redirects: NonNegativeInt = 5
    timeout_seconds: PositiveFloat = 20

    async def _arun(self, url: str) -> str:
        target = URL(url.strip())
        if target.scheme not in ("http", "https") or not target.host:
            raise ValueError("the address must begin with http:// or https://")
        try:
            async with asyncio.timeout(self.timeout_seconds):
                response, body = await self._download(target)
        except TimeoutError:
            raise TimeoutError(f"the page took more than {self.timeout_seconds:g} s") from None
        except aiohttp.TooManyRedirects:
            raise ValueError(f"the page redirects more than {self.max_redirects} times") from None
        except aiohttp.ClientConnectorError as error:
            raise ConnectionError(f"cannot connect to {error.host}: {error.os_error}") from None
        text = await asyncio.to_thread(_text, response, body[: self.max_bytes])
        is_cut = len(body) > self.max_bytes or len(text) > self.max_characters
        return (text[: self.max_characters] or "[The page has no text.]") + CUT * is_cut

    def _run(self, url: str) -> str:
        return asyncio.run(self._arun(url))

    async def _download(self, url: URL) -> tuple[aiohttp.ClientResponse, bytes]:
        # A session for each page, so that no cookie or connection passes between callers. It uses no
        # proxy, which would connect to addresses that `_socket` never sees.
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(socket_factory=self._socket)) as session,
            session.get(url, max_redirects=self.max_redirects + 1) as response,
        ):
            if not response.ok:
                raise ValueError(f"the page's server answered HTTP {response.status}")
            if response.content_type not in _HTML and not _TEXT.fullmatch(response.content_type):
                raise ValueError(f"the page is {response.content_type}, not text")
            try:
                return response, await response.content.readexactly(self.max_bytes + 1)
            except asyncio.IncompleteReadError as whole:
                return response, whole.partial

    def _socket(self, info: tuple[Any, ...]) -> socket.socket:
        """Judge the very address that is about to be connected to, whatever name or redirect led to it."""
        family, kind, protocol, _, (host, *_) = info
        address, allowed = ip_address(host), self.allow_private
        if not (is_public(address) or allowed is True or any(address in each for each in allowed or ())):
            raise PermissionError("its address is private, and only public ones may be fetched")
        return socket.socket(family, kind, protocol)


def _text(response: aiohttp.ClientResponse, body: bytes) -> str:
    _, text = html_to_unicode(response.headers.get("Content-Type"), body)
    return text_of_html(text) if response.content_type in _HTML else text
