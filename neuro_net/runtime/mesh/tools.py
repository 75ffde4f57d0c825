"""A `mesh:` entry of an agent's tools."""

import re
import zlib
from functools import partial
from itertools import takewhile

from langchain_core.tools import BaseTool

from neuro_net.config.checker import Checker
from neuro_net.config.schema import NodeSpec
from neuro_net.config.source import Source
from neuro_net.errors import Code, TurnError
from neuro_net.events import Json
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.mesh.call import PAUSED, MeshCall
from neuro_net.runtime.mesh.contract import Address, Mesh, Offer
from neuro_net.runtime.tools.base import INQUIRY, NodeTool
from neuro_net.runtime.tools.external import report_missing, tool_name
from neuro_net.runtime.tools.toolbox import read_foreign_parameters

PREFIX = "mesh:"
_CAPABILITY = "mesh:capability:"
_FORM = re.compile(r"mesh:(capability:.+|[A-Za-z0-9_*-]+\..+)")
_WORD = "[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*"
MAX_DESCRIPTION = 4096

Choice = tuple[Offer, tuple[Address, ...]]
"""What a tool tells the model, and the networks that can take its calls."""


class MeshTools:
    def __init__(self, entry: str, node: NodeSpec, seconds: float, mesh: Mesh) -> None:
        """Raises ConfigError."""
        if not _FORM.fullmatch(entry):
            forms = "mesh:NAMESPACE.NAME, with * for any text, or mesh:capability:NAME"
            raise node.source.at("tools").error(f"'{entry}' should be {forms}")
        self._entry = entry
        self._allow = node.allow
        self._seconds = seconds
        self._mesh = mesh
        self._capability = entry.removeprefix(_CAPABILITY) if entry.startswith(_CAPABILITY) else None
        self._pattern = "*.*" if self._capability else entry.removeprefix(PREFIX)
        before = takewhile(lambda each: each != entry, node.callees)
        self._earlier = [each.removeprefix(PREFIX) for each in before if each.startswith(PREFIX)]
        self._made: dict[str, tuple[Choice, NodeTool | TurnError]] = {}

    async def tools(self, frame: Frame) -> list[BaseTool]:
        choices = self._paused(frame)
        try:
            choices |= await self._live(frame)
        except TurnError as error:
            if not choices:
                report_missing(frame, self._entry, error)
        # A peer chooses its own name, and so must not take the place of one of the network's tools.
        made = {name: self._tool(name, c) for name, c in choices.items() if name not in frame.network.tools}
        self._made = {name: (choices[name], tool) for name, tool in made.items()}
        for name, tool in made.items():
            if isinstance(tool, TurnError):
                report_missing(frame, name, tool)
        return [tool for tool in made.values() if isinstance(tool, NodeTool)]

    async def _live(self, frame: Frame) -> dict[str, Choice]:
        found = await self._mesh.joined().find(frame.network.home, self._pattern)
        offers = {peer: offer for peer, offer in found.items() if isinstance(offer, Offer)}
        if self._capability:
            able = [peer for peer, offer in offers.items() if self._capability in offer.capabilities]
            if not able:
                raise TurnError(Code.NOT_FOUND, "no live network that it may call offers that")
            first = offers[able[0]]
            alike = tuple(peer for peer in able if offers[peer].parameters == first.parameters)
            return {tool_name(f"any_{self._capability}"): (first, alike)}
        if not offers:
            fault = next(iter(found.values()), "no live network that it accepts matches")
            raise TurnError(Code.NOT_FOUND, str(fault))
        own = (peer for peer in offers if not any(map(peer.matches, self._earlier)))
        return {_name(peer): (offers[peer], (peer,)) for peer in own}

    def _paused(self, frame: Frame) -> dict[str, Choice]:
        """A call that waits for approval keeps its tool, even while its peer is away."""
        waiting = (memo[PAUSED] for memo in frame.memo.get("calls", {}).values() if PAUSED in memo)
        return {
            each["tool"]: (Offer(each["description"], each["parameters"]), (Address(*each["peer"]),))
            for each in waiting
            if each["entry"] == self._entry
        }

    def _tool(self, name: str, choice: Choice) -> NodeTool | TurnError:
        if name in self._made and self._made[name][0] == choice:
            return self._made[name][1]
        (offer, peers), checker = choice, Checker()
        schema = read_foreign_parameters(offer.parameters, Source(), checker)
        description = offer.description[:MAX_DESCRIPTION] or f"The network {peers[0]}."
        note = {"entry": self._entry, "tool": name, "description": description, "parameters": schema}
        try:
            if checker.errors:
                raise ValueError(checker.problems[0])
            run = partial(self._call, peers, note)
            return NodeTool.of("network", name, description, schema or INQUIRY, run)
        except ValueError as error:
            return TurnError(Code.BROKEN_NETWORK, f"its parameters are wrong: {str(error)[:200]}")

    async def _call(self, peers: tuple[Address, ...], note: Json, frame: Frame, args: Json) -> str:
        return await MeshCall(frame, self._mesh, self._allow, self._seconds, note).run(peers, args)


def _name(peer: Address) -> str:
    """`finance.pricing` is `finance__pricing`. A name that could be another peer's too gets a checksum."""
    path = "/".join(peer)
    if len(path.replace("/", "__")) <= 64 and re.fullmatch(f"{_WORD}(/{_WORD})+", path):
        return tool_name(path)
    return tool_name(f"{path}___{zlib.crc32(path.encode()):08x}")
