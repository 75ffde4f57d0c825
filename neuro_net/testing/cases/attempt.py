"""One run of a case, from its first interaction to its last."""

import asyncio
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial

from langchain_core.language_models import BaseChatModel

from neuro_net.config.source import Source
from neuro_net.context import Caller
from neuro_net.errors import Problem, TurnError, did_you_mean
from neuro_net.events import Approval, Decision, Error, Event, Final, Json, Progress, Turn
from neuro_net.runtime.models.route import interceptor
from neuro_net.service import Service
from neuro_net.testing.cases.checks import Check
from neuro_net.testing.cases.judge import ask_judge
from neuro_net.testing.cases.players import Player
from neuro_net.testing.cases.reading import Case, Interaction


@dataclass
class Attempt:
    case: Case
    service: Service
    player: Player
    judge: BaseChatModel
    caller: Caller
    problems: list[Problem] = field(default_factory=list)
    finished: bool = False
    """Every interaction was answered and judged, whatever its checks said."""
    _sly_data: Json = field(default_factory=dict)
    _context: Json | None = None
    _waiting: tuple[Approval, ...] = ()

    async def run(self) -> None:
        """Needs a task of its own, whose model calls it takes over."""
        interceptor.set(self.player)
        seconds, source = self.case.timeout_in_seconds, self.case.source
        try:
            async with asyncio.timeout(seconds or None):
                for interaction in self.case.interactions:
                    source = interaction.source
                    if not await self._interact(interaction):
                        break
                else:
                    self.finished = True
        except TimeoutError:
            self._fail(source, f"the case took more than {seconds:g} s, its timeout_in_seconds")
        self.problems += map(source.problem, self.player.faults)
        if self.finished and not self.problems and (leftover := self.player.leftover()):
            self._fail(self.case.source, leftover)

    async def _interact(self, interaction: Interaction) -> bool:
        """Return whether the case can go on."""
        if interaction.approve is not None and not self._waiting:
            return self._fail(interaction.source, "nothing is waiting for approval")
        self.player.prompts.clear()
        self.player.outsider = "the server"
        *events, last = [event async for event in self.service.stream(self._turn(interaction), self.caller)]
        await self.service.settle()  # That work may call a model, or change the next prompt.
        if self.player.faults:
            return False
        response: Json = {"tools": _ran(events), "prompts": "".join(self.player.prompts)}
        if isinstance(last, Final):
            response |= {"text": last.text, "sly_data": last.sly_data}
            response |= {} if last.structure is None else {"structure": last.structure}
            self.player.placeholders.learn("sly_data", last.sly_data)
            self._sly_data |= last.sly_data
            self._context, self._waiting = last.chat_context, last.approvals
        elif isinstance(last, Error):
            response["error"] = f"{last.code}: {last.message}"
            if not any(check.path == ("error",) for check in interaction.checks):
                return self._fail(interaction.source, f"the turn failed with {self._hide(response['error'])}")
        if not interaction.continue_conversation:
            self._context = None
        return await self._check(interaction, response)

    async def _check(self, interaction: Interaction, response: Json) -> bool:
        self.player.outsider = "the judge"
        for check in interaction.checks:
            try:
                fault = await self._unknown_tool(check, response) or await check.fault(
                    response, partial(ask_judge, self.judge), self._hide
                )
            except TurnError as error:
                message = f"the judge failed: {self._hide(error.message)}"
                return not self.player.faults and self._fail(check.source, message)
            if fault:
                self._fail(check.source, fault)
        return True

    def _turn(self, interaction: Interaction) -> Turn:
        if interaction.sly_data is not None:
            self._sly_data = deepcopy(interaction.sly_data)
        approve = interaction.approve
        return Turn(
            self.case.agent,
            interaction.text if approve is None else "",
            self._sly_data,
            self._context if approve is None else None,
            tokens=False,
            activity=True,
            trace=True,  # Or `show_tool_to_user = false` would hide which tools ran.
            timeout=interaction.timeout_in_seconds or None,
            decisions=() if approve is None else [Decision(each.id, approve) for each in self._waiting],
        )

    async def _unknown_tool(self, check: Check, response: Json) -> str | None:
        """A misspelt name would pass `not_ran` for ever."""
        if check.path != ("tools",):
            return None
        nodes = (await self.service.spec(self.case.agent)).nodes
        known = {*self.player.offered, *response["tools"], *(node.name for node in nodes)}
        name = check.expected
        return None if name in known else f"there is no tool '{name}'{did_you_mean(name, known)}"

    def _hide(self, text: str) -> str:
        placeholders = self.player.placeholders
        return placeholders.hide(text, placeholders.given)

    def _fail(self, source: Source, message: str) -> bool:
        self.problems.append(source.problem(message))
        return False


def _ran(events: list[Event]) -> list[str]:
    """A tool that middleware blocked, or that waits for approval, has not started."""
    started = (
        each for each in events if isinstance(each, Progress) and each.structure == {"activity": "started"}
    )
    return [each.origin[-1] for each in started if len(each.origin) > 1]
