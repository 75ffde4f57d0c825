"""Rewrites every text in a message. What needs no change stays the same object."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from operator import is_
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.types import Command

from neuro_net.events import Json

_MEDIA = {
    "audio",
    "base64",
    "file",
    "image",
    "image_url",
    "input_audio",
    "input_file",
    "input_image",
    "media",
}
_MEDIA |= {"redacted_thinking", "video"}
_OPAQUE_KEYS = {"id", "index", "name", "type", "base64", "mime_type", "signature", "thought_signature"}
_OPAQUE_ENDINGS = ("_id", "encrypted_content", "encrypted_index", "signatures__")
_DATA_KEYS = {"args", "input", "json"}
_REASONING = ("reasoning", "reasoning_content", "thinking")

Blocks = list[Any]


class Rewriter:
    def __init__(self, rewrite: Callable[[str], Awaitable[str]]) -> None:
        self._rewrite = rewrite
        self._signed: dict[str | None, list[tuple[int, Json]]] = {}
        """The signed reasoning that was taken out of each message, with its place."""

    async def data(self, value: Any) -> Any:
        """Anything: a message, a tool's arguments, a Command."""
        match value:
            case str():
                return await self._rewrite(value)
            case BaseMessage():
                return await self._message(value)
            case list() | tuple():
                items = [await self.data(each) for each in value]
                return value if _same(items, value) else items if isinstance(value, list) else tuple(items)
            case dict():
                keys, items = [await self.data(key) for key in value], await self.data(list(value.values()))
                if _same(keys, list(value)) and _same(items, list(value.values())):
                    return value
                return _with_distinct_keys(keys, items)
            case Command():
                update = await self.data(value.update)
                return value if update is value.update else replace(value, update=update)
            case int() if 1000 <= abs(value) < 10**20:
                return value if (text := await self._rewrite(str(value))) == str(value) else text
        return value

    def with_signed_blocks(self, messages: list[Any]) -> list[Any]:
        """A provider wants its signed reasoning back exactly as it wrote it."""
        if not self._signed:
            return messages
        return [self._as_signed(each) if each.id in self._signed else each for each in messages]

    def _as_signed(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message.content, str):
            return message
        content = list(message.content)
        for index, block in self._signed[message.id]:
            content.insert(index, block)
        return message.model_copy(update={"content": content})

    async def _message(self, message: BaseMessage) -> BaseMessage:
        content = message.content
        new = {
            "content": await (self._rewrite(content) if isinstance(content, str) else self._blocks(message))
        }
        for field in ("additional_kwargs", "tool_calls", "invalid_tool_calls"):
            if value := vars(message).get(field):
                new[field] = await self._block(value)
        if (artifact := vars(message).get("artifact")) is not None:
            new["artifact"] = await self.data(artifact)
        changes = {field: value for field, value in new.items() if value is not getattr(message, field)}
        return message.model_copy(update=changes) if changes else message

    async def _blocks(self, message: BaseMessage) -> Any:
        blocks, signed = [], []
        for index, block in enumerate(message.content):
            new = await self._block(block)
            if new is not block and isinstance(message, AIMessage) and _is_signed(block):
                signed.append((index, block))
            else:
                blocks.append(new)
        if signed:
            self._signed[message.id] = signed  # type: ignore[assignment]
        await self._mend_seams(blocks)
        return message.content if _same(blocks, message.content) else blocks

    async def _mend_seams(self, blocks: Blocks) -> None:
        """Text blocks are read as one text, so a value can lie across two. Only then do they become one."""
        places = [at for at, each in enumerate(blocks) if _text_of(each)]
        if len(places) < 2:
            return
        whole = "".join(_text_of(blocks[at]) for at in places)
        if (new := await self._rewrite(whole)) == whole:
            return
        blocks[places[0]] = _with_text(blocks[places[0]], new)
        merged = set(places[1:])
        blocks[:] = [each for at, each in enumerate(blocks) if at not in merged]

    async def _block(self, block: Any) -> Any:
        """A provider's structure, whose ids, signatures and media must not change."""
        if isinstance(block, list):
            items = [await self._block(each) for each in block]
            return block if _same(items, block) else items
        if not isinstance(block, dict):
            return await self._rewrite(block) if isinstance(block, str) else block
        is_media, new = str(block.get("type")) in _MEDIA, dict(block)
        for key, value in block.items():
            if key == "text" or not (is_media or key in _OPAQUE_KEYS or str(key).endswith(_OPAQUE_ENDINGS)):
                new[key] = await (self.data(value) if key in _DATA_KEYS else self._block(value))
        return block if _same(list(new.values()), list(block.values())) else new


def _same(new: Sequence[Any], old: Sequence[Any]) -> bool:
    return len(new) == len(old) and all(map(is_, new, old))


def _with_distinct_keys(keys: list[Any], items: list[Any]) -> Json:
    """Two keys can get one placeholder, and neither's value may be lost."""
    result: Json = {}
    for index, (key, item) in enumerate(zip(keys, items, strict=True)):
        result[f"{key} ({index + 1})" if key in result else key] = item
    return result


def _is_signed(block: Any) -> bool:
    if not (isinstance(block, dict) and block.get("type") in _REASONING):
        return False
    return any(isinstance(part, dict) and part.get("signature") for part in (block, *block.values()))


def _text_of(block: Any) -> str:
    if isinstance(block, dict):
        return str(block.get("text") or "") if block.get("type") == "text" else ""
    return block if isinstance(block, str) else ""


def _with_text(block: Any, text: str) -> Any:
    return text if isinstance(block, str) else {**block, "text": text}
