"""The scripted model as a LangChain chat model."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_openai_messages
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call, parse_tool_call
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, PrivateAttr

from neuro_net.events import Json
from neuro_net.testing.script import INPUT_TOKENS, OUTPUT_TOKENS, TOTAL_TOKENS, Player, Reply, Request, new_id

USAGE = UsageMetadata(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS, total_tokens=TOTAL_TOKENS)


class ScriptedModel(BaseChatModel):
    """Plays `script`: a list of replies, a function of the request, its dotted path, or None to improvise."""

    script: Any = None
    model_name: str = "scripted"
    require_finish_signal: bool | None = True
    record: bool = True
    """Keep each request. Turn it off in a model that serves for long."""
    requests: list[Request] = Field(default_factory=list, repr=False, exclude=True)
    _player: Player = PrivateAttr()

    def __init__(self, script: Any = None, **fields: Any) -> None:
        super().__init__(**{"script": script, **fields})
        self._player = Player(script)

    @property
    def unused(self) -> list[Reply]:
        """The replies of a list script that nobody has asked for yet."""
        return self._player.unused

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return self._whole(await self._play(messages, options))

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in self._chunks(await self._play(messages, options)):
            yield chunk

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return self._whole(self._play_blocking(messages, options))

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        return self._chunks(self._play_blocking(messages, options))

    async def _play(self, messages: list[BaseMessage], options: Json) -> Reply:
        sent = [_as_sent(message) for message in messages]
        request = Request(self.model_name, sent, {"model": self.model_name, "messages": sent, **options})
        if self.record:
            self.requests.append(request)
        return await self._player.play(request)

    def _play_blocking(self, messages: list[BaseMessage], options: Json) -> Reply:
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may already run an event loop.
            return thread.submit(asyncio.run, self._play(messages, options)).result()

    def _whole(self, reply: Reply) -> ChatResult:
        if reply.cut:
            raise ConnectionError("the scripted reply was cut")
        message = AIMessage(reply.text, usage_metadata=USAGE.copy(), response_metadata=self._ending(reply))
        for call in reply.calls:
            raw = {"id": new_id("call"), "function": {"name": call.name, "arguments": call.arguments}}
            try:
                message.tool_calls.append(parse_tool_call(raw))  # type: ignore[arg-type]
            except OutputParserException as error:
                message.invalid_tool_calls.append(make_invalid_tool_call(raw, str(error)))
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _chunks(self, reply: Reply) -> Iterator[ChatGenerationChunk]:
        chunks = [AIMessageChunk(content=piece) for piece in reply.pieces or [""]]
        for index, call in enumerate(reply.calls):
            part = tool_call_chunk(name=call.name, args=call.arguments, id=new_id("call"), index=index)
            chunks.append(AIMessageChunk(content="", tool_call_chunks=[part]))
        if not reply.cut:
            ending: Json = {"usage_metadata": USAGE.copy(), "response_metadata": self._ending(reply)}
            chunks.append(AIMessageChunk(content="", chunk_position="last", **ending))
        return (ChatGenerationChunk(message=chunk) for chunk in chunks)

    def _ending(self, reply: Reply) -> Json:
        return {"finish_reason": reply.finish_reason, "model_name": self.model_name}


def _as_sent(message: BaseMessage) -> Json:
    """Providers are sent the calls that did not parse too, and expect a result for each."""
    sent: Json = convert_to_openai_messages([message])[0]
    for call in getattr(message, "invalid_tool_calls", ()):
        function = {"name": call["name"], "arguments": call["args"]}
        sent.setdefault("tool_calls", []).append({"id": call["id"], "type": "function", "function": function})
    return sent
