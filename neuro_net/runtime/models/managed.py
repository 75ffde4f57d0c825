"""The chat model that agents and middleware get."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any, Self

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.base import LangSmithParams
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import Field, InstanceOf

from neuro_net.runtime.models.calls import Options, Sink
from neuro_net.runtime.models.route import Route
from neuro_net.runtime.models.structured import STRUCTURED

_LANGCHAIN_NAMES = {
    "gemini": "google_genai",
    "azure-openai": "openai",
    "openrouter": "openai",
    "nvidia": "openai",
}


class ManagedModel(BaseChatModel):
    """A config's models behind one face. Binding gives a cheap copy, so one instance serves every turn."""

    route: InstanceOf[Route] = Field(exclude=True, repr=False)
    options: InstanceOf[Options] = Field(default=Options(), exclude=True, repr=False)
    model_name: str
    provider: str

    async def warm(self) -> None:
        """Do the slow imports now, off the event loop, and not in the first turn."""
        await self.route.warm()

    def streaming_to(self, sink: Sink) -> Self:
        """A copy that streams from the provider and passes each piece of text to `sink`."""
        old = self.options
        return self._with(Options(old.tools, old.settings, old.structure, sink))

    def bind(self, **kwargs: Any) -> Self:  # type: ignore[override]
        return self._with(self._options(kwargs)) if kwargs else self

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self._with(self._options({**kwargs, "tools": tools}))

    def with_structured_output(
        self, schema: dict[str, Any] | type, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        """Whichever model answers does it in its own provider's way."""
        options = Options(settings=self.options.settings, structure={"schema": schema, **kwargs})
        return _Structured(self._with(options), include_raw)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        if config and config.get("callbacks"):
            return await super().ainvoke(input, config, **kwargs)
        # A callback manager would cost more than all the rest of the call.
        is_messages = type(input) is list and all(BaseMessage in type(each).__mro__ for each in input)
        messages: Any = input if is_messages else self._convert_input(input).to_messages()
        self.route.pool.note_loop()
        return await self.route.call(messages, self._options(kwargs))

    def _with(self, options: Options) -> Self:
        return self.model_copy(update={"options": options})

    def _options(self, given: dict[str, Any]) -> Options:
        old = self.options
        if not given:
            return old
        settings = {key: value for key, value in (old.settings | given).items() if value is not None}
        return Options(tuple(settings.pop("tools", old.tools)), settings, old.structure, old.sink)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return self.route.pool.run(self._agenerate(messages, stop, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        reply = await self.route.call(messages, self._options({"stop": stop, **kwargs} if stop else kwargs))
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _should_stream(self, *, async_api: bool, run_manager: Any = None, **kwargs: Any) -> bool:
        # Only `astream` does. Chunks cannot carry all of a reply, so a listening callback is no reason to.
        return async_api and bool(kwargs.get("stream")) and self.options.structure is None

    def _should_use_protocol_streaming(self, **kwargs: Any) -> bool:
        return False

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        texts: asyncio.Queue[str | None] = asyncio.Queue()
        kwargs.pop("stream", None)
        options = replace(self._options({"stop": stop, **kwargs} if stop else kwargs), sink=texts.put_nowait)
        call = asyncio.create_task(self.route.call(messages, options))
        call.add_done_callback(lambda _: texts.put_nowait(None))
        try:
            while (text := await texts.get()) is not None:
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))
            yield ChatGenerationChunk(message=_last_chunk(call.result()))
        finally:
            call.cancel()
            await asyncio.gather(call, return_exceptions=True)

    @property
    def _llm_type(self) -> str:
        # LangChain's middleware reads this to choose a token estimate, and to keep Anthropic's cache marks.
        if adopted := self.route.first.adopted:
            return str(getattr(adopted, "_llm_type", self.provider))
        return f"{self.provider}-chat"

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        provider = _LANGCHAIN_NAMES.get(self.provider, self.provider)
        return LangSmithParams(ls_provider=provider, ls_model_name=self.model_name, ls_model_type="chat")


class _Structured(Runnable[LanguageModelInput, Any]):
    """A chain of the model and a parser would do, at several times the cost of the call."""

    def __init__(self, model: ManagedModel, include_raw: bool) -> None:
        self._model = model
        self._include_raw = include_raw

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._unpack(self._model.invoke(input, config, **kwargs))

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        return self._unpack(await self._model.ainvoke(input, config, **kwargs))

    def _unpack(self, reply: AIMessage) -> Any:
        result = reply.additional_kwargs.pop(STRUCTURED)
        if self._include_raw:
            return {"raw": reply, **result}
        if error := result.get("parsing_error"):
            raise error
        return result["parsed"]


def _last_chunk(reply: AIMessage) -> AIMessageChunk:
    calls = [(call["id"], call["name"], json.dumps(call["args"])) for call in reply.tool_calls]
    # The prefix keeps LangChain from completing broken JSON when it joins the chunks.
    calls += [
        (call["id"], call["name"] or "", f"invalid: {call['args']}") for call in reply.invalid_tool_calls
    ]
    return AIMessageChunk(
        content="",
        tool_call_chunks=[
            tool_call_chunk(id=call_id, name=name, args=args, index=index)
            for index, (call_id, name, args) in enumerate(calls)
        ],
        additional_kwargs=reply.additional_kwargs,
        usage_metadata=reply.usage_metadata,
        response_metadata=reply.response_metadata,
        chunk_position="last",
    )
