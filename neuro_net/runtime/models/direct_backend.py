"""Calls an OpenAI-compatible endpoint directly, for a fraction of the CPU that the SDK takes."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
from langchain_core.messages import AIMessage, BaseMessage
from yarl import URL

from neuro_net.events import Json
from neuro_net.runtime.models import chat_completions, responses
from neuro_net.runtime.models.calls import Options, Sink, encode, functions_of, is_plain_tool
from neuro_net.runtime.models.choices import Choice, Tuning
from neuro_net.runtime.models.failures import MAX_REPLY_BYTES, TOO_LARGE, ProviderError
from neuro_net.runtime.models.formats import REPLY_FORMAT, is_openai
from neuro_net.runtime.models.openai_wire import UnusualRequestError, error_text
from neuro_net.runtime.models.pool import Clients
from neuro_net.runtime.models.providers import CHAT_OPENAI
from neuro_net.runtime.models.structured import format_of

_PARAMS = {
    *("temperature", "top_p", "max_tokens", "seed", "presence_penalty", "frequency_penalty", "stop"),
    *("reasoning", "reasoning_effort", "verbosity", "service_tier", "store", "include"),
}
_SETTINGS = _PARAMS | {"tool_choice", "parallel_tool_calls", REPLY_FORMAT}
_TOOL_CHOICES = {"any": "required", True: "required", "required": "required", "auto": "auto", "none": "none"}


def with_openai_defaults(args: Json) -> Json:
    """Choose the API by the host, and ask OpenAI to keep nothing."""
    own_host = is_openai(args["base_url"])
    args = {"use_responses_api": own_host, "stream_usage": True, **args}
    return {"store": False, **args} if own_host or args["use_responses_api"] else args


def goes_direct(choice: Choice) -> bool:
    return (
        choice.provider is not None
        and choice.class_path == CHAT_OPENAI
        and {*choice.args, *choice.from_request} <= Tuning.model_fields.keys()
        and not (choice.common.provider_tools or choice.common.tool_strict)
    )


class Endpoint:
    """All of a request that does not change from call to call."""

    def __init__(self, model: str, args: Json) -> None:
        self._api: Any = responses if args["use_responses_api"] else chat_completions
        base = URL(args["base_url"])
        self._url = (base / self._api.PATH).with_query({**base.query, **args.get("default_query", {})})
        self._proxy = args.get("openai_proxy") or proxy_for(base)
        headers = {
            "content-type": "application/json",
            "user-agent": "neuro-net",
            "authorization": None if base.user else f"Bearer {args['api_key']}",  # A URL's login wins.
            "openai-organization": args.get("organization"),
            "openai-project": os.environ.get("OPENAI_PROJECT_ID"),
        } | {name.lower(): value for name, value in args.get("default_headers", {}).items()}
        self._headers = {name: value for name, value in headers.items() if value}
        self._params = {"model": model} | {key: args[key] for key in _PARAMS if key in args}
        if _has_fixed_temperature(model, args):
            self._params.pop("temperature", None)
        self._params |= args.get("model_kwargs", {})
        self._streamed: Json = {"stream": True}
        if self._api is chat_completions and args["stream_usage"]:
            self._streamed["stream_options"] = {"include_usage": True}
        self._is_openai = is_openai(args["base_url"])
        self._extra_body = args.get("extra_body", {})

    def request(self, messages: list[BaseMessage], options: Options, *, stream: bool) -> bytes:
        """Raises UnusualRequestError for what is left to LangChain's class."""
        settings = options.settings
        if not (settings.keys() <= _SETTINGS and all(map(is_plain_tool, options.tools))):
            raise UnusualRequestError
        if options.structure:
            settings = settings | {REPLY_FORMAT: format_of(options.structure, self._params["model"])}
        params = self._params | settings | (self._streamed if stream else {"stream": False})
        forced = None
        if options.may_call and not self._is_openai:  # Most other servers would then call no tool.
            params.pop(REPLY_FORMAT, None)
        if choice := params.pop("tool_choice", None):
            if any(choice == tool.name for tool in options.tools):
                forced = choice
            elif isinstance(choice, str | bool) and choice in _TOOL_CHOICES:
                params["tool_choice"] = _TOOL_CHOICES[choice]
            else:
                raise UnusualRequestError
        return encode(
            self._api.request(params, messages, functions_of(options.tools), forced) | self._extra_body
        )

    async def call(self, clients: Clients, request: bytes, sink: Sink | None) -> AIMessage:
        tls = await clients.tls() if self._url.scheme == "https" else True
        async with clients.session.post(
            self._url, data=request, headers=self._headers, proxy=self._proxy, ssl=tls
        ) as response:
            if response.status >= 300:
                raise _refusal(response, await _read(response))
            try:
                if sink and response.content_type not in ("application/json", "text/html"):
                    body, sink = await self._streamed_body(response, sink), None
                else:
                    body = orjson.loads(await _read(response))
                reply: AIMessage = self._api.reply(body)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                message = (
                    f"the reply is not in the format of OpenAI's {self._api.PATH} API; check the base URL"
                )
                raise ProviderError(message) from error
        if sink:  # The endpoint does not stream.
            sink(str(reply.text))
        return reply

    async def _streamed_body(self, response: aiohttp.ClientResponse, sink: Sink) -> Any:
        """Tokens that arrive together go on as one, so a busy server spends less on each."""
        stream = self._api.Stream()
        async with aclosing(_events(response)) as batches:
            async for events in batches:
                sink("".join(map(stream.add, events)))
        return stream.body()


def _has_fixed_temperature(model: str, args: Json) -> bool:
    """While GPT-5 models reason, they refuse any other temperature than 1."""
    reasoning = args.get("reasoning")
    effort = reasoning.get("effort") if isinstance(reasoning, dict) else args.get("reasoning_effort")
    return model.startswith("gpt-5") and "chat" not in model and effort != "none"


def proxy_for(url: URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _refusal(response: aiohttp.ClientResponse, body: bytes) -> ProviderError:
    try:
        parsed = orjson.loads(body)
        text = error_text(parsed.get("error") or parsed)
    except (ValueError, AttributeError):
        text = response.reason or ""
    return ProviderError(text, status=response.status, headers=response.headers)


async def _pieces(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    while piece := await response.content.readany():
        size += len(piece)
        if size > MAX_REPLY_BYTES:
            raise ProviderError(TOO_LARGE)
        yield piece


async def _read(response: aiohttp.ClientResponse) -> bytes:
    return b"".join([piece async for piece in _pieces(response)])


async def _events(response: aiohttp.ClientResponse) -> AsyncGenerator[list[Json]]:
    """The data of the server-sent events, as many at a time as have arrived."""
    unfinished: list[bytes] = []
    data: list[bytes] = []
    async for piece in _pieces(response):
        unfinished.append(piece)
        if b"\n" not in piece:
            continue
        *lines, rest = b"".join(unfinished).split(b"\n")
        unfinished, events = [rest], list[Json]()
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif data and line in (b"", b"\r"):
                event = b"\n".join(data).strip()
                data = []
                if event == b"[DONE]":
                    yield events
                    await _drain(response)
                    return
                if event:
                    events.append(orjson.loads(event))
        yield events


async def _drain(response: aiohttp.ClientResponse) -> None:
    """Give the body a moment to end, so that its connection can be used again."""
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(0.2):
                await response.content.wait_eof()
