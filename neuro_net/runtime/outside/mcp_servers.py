"""Which MCP server is meant, and with whose credentials."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field
from yarl import URL

from neuro_net.config.checker import Checker, keys_of
from neuro_net.config.documents import read_document
from neuro_net.errors import ConfigError
from neuro_net.events import Json
from neuro_net.runtime.masking import mask
from neuro_net.runtime.tools.base import ToolFailure

Pairs = tuple[tuple[str, str], ...]

# With these, a client could join another conversation's session, or reach another site at that address.
_RESERVED_HEADERS = ("mcp-session-id", "last-event-id", "host", "content-length", "transfer-encoding")


class ServerInfo(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    http_headers: dict[str, str] = Field(default={}, repr=False)
    tools: tuple[str, ...] | None = None


def read_server_info(file: Path, root: Path) -> dict[str, ServerInfo]:
    """By URL. Raises ConfigError."""
    document, checker, servers = read_document(file, root), Checker(), {}
    for url, written in checker.object(document.data, document.source, "the file").items():
        if "://" in url or isinstance(written, dict):  # Other values hold text for substitutions.
            place = document.source.at(url)
            entry = checker.block(written, place, "an MCP server", keys_of(ServerInfo))
            servers[url] = checker.build(ServerInfo, entry, place) or ServerInfo()
    if checker.errors:
        raise ConfigError(*checker.problems)
    return servers


@dataclass(frozen=True, slots=True, repr=False)
class Server:
    """Two are equal only if their credentials are too."""

    url: str | None
    command: str | None
    args: tuple[str, ...]
    env: Pairs
    folder: Path
    headers: Pairs = ()

    @property
    def label(self) -> str:
        if self.url:
            return f"the MCP server {URL(self.url).with_user(None).with_query(None)}"
        return f"the MCP server '{Path(self.command or '').name}'"

    def signed(self, sly_data: Json, configured: Mapping[str, str]) -> Self:
        """With the headers in `sly_data.http_headers[url]`, else the configured ones. Raises ToolFailure."""
        by_url = (self.url and sly_data.get("http_headers")) or {}
        given = (by_url.get(self.url) or configured) if isinstance(by_url, dict) else None
        if not isinstance(given, dict) or not all(
            isinstance(each, str) for each in (*given, *given.values())
        ):
            raise ToolFailure("sly_data.http_headers should map each URL to an object of text values")
        headers = {name.lower(): value.strip() for name, value in given.items()}
        for name, value in headers.items():
            if name in _RESERVED_HEADERS:
                raise ToolFailure(f"the header '{name}' cannot be set")
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or re.search(r"[^\t -~]", value):
                raise ToolFailure("one of its headers holds a character that HTTP does not allow")
        return replace(self, headers=tuple(sorted(headers.items())))

    def mask(self, text: str) -> str:
        return mask(text, self._secrets())

    def _secrets(self) -> Iterator[str]:
        url = URL(self.url or "")
        yield from (*url.query.values(), url.password or "", *(value for _, value in self.env))
        for _, value in self.headers:
            yield from (value, value.rpartition(" ")[2])  # The token in "Bearer TOKEN".
