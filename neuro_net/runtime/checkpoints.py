"""Runs a graph so that it can pause, and keep its state between turns.

Checkpoints stay in memory as they are. They are serialised only when a pause or a session needs them.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    Checkpoint,
    CheckpointTuple,
    empty_checkpoint,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.approvals import resume_values
from neuro_net.runtime.frame import Frame

Graph = CompiledStateGraph[Any, Any, Any, Any]

# What it reads was sealed by this server, so it may rebuild middleware's own classes.
_SERDE = JsonPlusSerializer(allowed_msgpack_modules=True)
_THREAD = {"thread_id": "call", "checkpoint_ns": ""}


def freeze(value: Any) -> str:
    try:
        kind, data = _SERDE.dumps_typed(value)
    except TypeError as error:
        advice = "annotate that field with LangGraph's UntrackedValue"
        raise TurnError(
            Code.MIDDLEWARE_ERROR, f"an agent's state cannot be saved ({error}); {advice}"
        ) from None
    return f"{kind}:{b64encode(data).decode()}"


def thaw(text: str) -> Any:
    kind, _, data = text.partition(":")
    return _SERDE.loads_typed((kind, b64decode(data)))


@dataclass(slots=True)
class _Slot:
    checkpoint: Checkpoint | None = None
    metadata: Any = None
    writes: list[Any] = field(default_factory=list)
    """Each is [checkpoint id, task id, position, channel, value]."""
    subgraphs: dict[str, "_Slot"] = field(default_factory=dict)
    """By namespace. Only a user's own graph has any."""

    def saved(self) -> list[Any]:
        writes = [each for each in self.writes if self.checkpoint and each[0] == self.checkpoint["id"]]
        return [
            self.checkpoint,
            self.metadata,
            writes,
            {ns: each.saved() for ns, each in self.subgraphs.items()},
        ]

    @classmethod
    def restored(cls, saved: list[Any]) -> "_Slot":
        return cls(saved[0], saved[1], saved[2], {ns: cls.restored(each) for ns, each in saved[3].items()})


_slot: ContextVar[_Slot] = ContextVar("checkpoint_slot")


class _Saver(BaseCheckpointSaver[int]):
    """Keeps the last checkpoint of whichever graph run is current."""

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        slot = _slot_for(config)
        if slot.checkpoint is None:
            return None
        id = slot.checkpoint["id"]
        writes = {(task, at): (task, *write) for owner, task, at, *write in slot.writes if owner == id}
        return CheckpointTuple(
            _config(config, id), slot.checkpoint, slot.metadata, None, list(writes.values())
        )

    def put(self, config: Any, checkpoint: Checkpoint, metadata: Any, new_versions: Any) -> Any:
        slot = _slot_for(config)
        slot.checkpoint, slot.metadata = checkpoint, metadata
        return _config(config, checkpoint["id"])

    def put_writes(self, config: Any, writes: Sequence[Any], task_id: str, task_path: str = "") -> None:
        owner, slot = config["configurable"]["checkpoint_id"], _slot_for(config)
        for index, (channel, value) in enumerate(writes):
            slot.writes.append([owner, task_id, WRITES_IDX_MAP.get(channel, index), channel, value])

    async def aget_tuple(self, config: Any) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput(self, config: Any, checkpoint: Checkpoint, metadata: Any, new_versions: Any) -> Any:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: Any, writes: Sequence[Any], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id)

    aput_writes.__signature__ = signature(aput_writes)  # type: ignore[attr-defined]  # Each run asks for it.


SAVER = _Saver()


def _slot_for(config: Any) -> _Slot:
    namespace, slot = config["configurable"].get("checkpoint_ns"), _slot.get()
    return slot.subgraphs.setdefault(namespace, _Slot()) if namespace else slot


def _config(given: Any, checkpoint_id: str) -> Any:
    namespace = given["configurable"].get("checkpoint_ns", "")
    return {"configurable": {**_THREAD, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


@dataclass(frozen=True, slots=True)
class GraphResult:
    state: Json
    paused: bool
    values: Json
    """Every field of the state that can be saved, private ones included."""


async def run_graph(
    frame: Frame,
    graph: Graph,
    input: Json,
    *,
    context: Any,
    max_steps: int,
    layout: str,
    seed: Json | None = None,
) -> GraphResult:
    """Start the graph from `seed`, or resume it from the frame's memo.

    `layout` names the graph's nodes and what they do. A run cannot resume in another layout.
    """
    config: Any = {"recursion_limit": max_steps}
    if graph.checkpointer is None:
        return GraphResult(await graph.ainvoke(input, config, context=context), paused=False, values={})
    start: Any = input
    if saved := frame.memo.pop("graph", None):
        if saved["layout"] != layout:
            message = (
                f"{frame.agent} has changed since it paused, so it cannot resume; send the message again"
            )
            raise TurnError(Code.BROKEN_NETWORK, message)
        slot, answers = _Slot.restored(thaw(saved["slot"])), resume_values(frame)
        start = Command(resume=answers) if answers else None
    else:
        slot = (
            _Slot(checkpoint_of(seed), {"source": "update", "step": -1, "parents": {}}) if seed else _Slot()
        )
    config["configurable"], token = _THREAD, _slot.set(slot)
    try:
        state = await graph.ainvoke(start, config, context=context, durability="exit")
    finally:
        _slot.reset(token)
    assert slot.checkpoint
    if paused := "__interrupt__" in state:
        frame.memo["graph"] = {"layout": layout, "slot": freeze(slot.saved())}
    values = {key: value for key, value in slot.checkpoint["channel_values"].items() if _is_field(key)}
    return GraphResult(state, paused, values)


def checkpoint_of(values: Json, version: Any = 1) -> Checkpoint:
    return {
        **empty_checkpoint(),
        "channel_values": values,
        "channel_versions": dict.fromkeys(values, version),
    }


def _is_field(channel: str) -> bool:
    return not channel.startswith(("branch:", "join:", "__")) and channel != "jump_to"


class Thread:
    """An agent's state in a user's own LangGraph checkpointer."""

    def __init__(self, saver: BaseCheckpointSaver[Any], conversation: str, agent: str) -> None:
        self._saver = saver
        self._id = f"{conversation}/{agent}"
        self._config: Any = {"configurable": {"thread_id": self._id, "checkpoint_ns": ""}}
        self._version: Any = None

    async def load(self) -> Json:
        if (last := await self._saver.aget_tuple(self._config)) is None:
            return {}
        self._config, self._version = (
            last.config,
            max(last.checkpoint["channel_versions"].values(), default=None),
        )
        return {key: value for key, value in last.checkpoint["channel_values"].items() if _is_field(key)}

    async def save(self, values: Json) -> None:
        checkpoint = checkpoint_of(values, self._saver.get_next_version(self._version, None))
        metadata: Any = {"source": "update", "step": -1, "parents": {}}
        await self._saver.aput(self._config, checkpoint, metadata, checkpoint["channel_versions"])

    async def delete(self) -> None:
        await self._saver.adelete_thread(self._id)
