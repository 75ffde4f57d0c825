"""One place in a turn's tree of calls. Every event leaves through a frame, past the guards above it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage

from neuro_net import jsonish
from neuro_net.config.schema import StreamingSpec
from neuro_net.config.settings import spell
from neuro_net.context import OutputFilter
from neuro_net.errors import Code, TurnError
from neuro_net.events import Event, Json, Message, Progress, Usage
from neuro_net.runtime.middleware.traits import Reach
from neuro_net.runtime.sly_data import allowed
from neuro_net.runtime.variables import Variables
from neuro_net.telemetry.metrics import RESERVED
from neuro_net.telemetry.watch import Work

if TYPE_CHECKING:
    from neuro_net.runtime.middleware.layer import Layer
    from neuro_net.runtime.network import CompiledNetwork
    from neuro_net.runtime.run import Run
    from neuro_net.runtime.tokens import TokenStream

WITHHELD = "[withheld]"
MAX_SCREENED = 2**18


class Frame:
    """An agent, tool or middleware at work. The root frame is the client's, and has no name."""

    # Few frames set these.
    is_client = False
    """Whether it is a network's caller, as that network sees it."""
    has_model = True
    streaming: StreamingSpec | None = None
    tokens: TokenStream | None = None
    """Where an agent's words can go while they are written."""
    said: tuple[str, ...] = ()
    """The answers of those beneath it that the client has been sent."""
    model_saw: Sequence[BaseMessage] = ()
    """A supervisor's last request."""
    traced: list[Event] | None = None
    """Its trace so far, if that goes into its span."""

    def __init__(self, run: Run, network: CompiledNetwork, sly_data: Json) -> None:
        self.run = run
        self.network = network
        self.sly_data = sly_data
        self.parent: Frame | None = None
        self.origin: tuple[str, ...] = ()
        self.instances: tuple[int, ...] = ()
        self.muted = False
        """Inside another network, whose events the caller did not ask for."""
        self.prefix = ""
        """Marks the agents of another network in the turn's usage."""
        self.agent = ""
        self.chat_history: list[BaseMessage] = []
        self.layers: Sequence[Layer] | None = None
        """The middleware of an agent's frame."""
        self.memo: Json = {}
        """What this frame and those beneath it need to go on after a pause."""
        self.uses: defaultdict[str, int] = defaultdict(int)
        """How often its code has made each call of a tool."""
        self.is_middleware = False
        self.spoke_veiled = False
        """Whether an agent here or beneath answered while veiled."""
        self.usage = Usage()
        """Of this frame and those beneath it."""

    def child(self, name: str, memo: Json | None = None) -> Frame:
        run = self.run
        if len(self.origin) >= (limit := run.resources.settings.max_depth):
            message = f"calls are nested more than {limit} deep, the limit of {spell('max_depth')}"
            raise run.fail(Code.LIMIT_EXCEEDED, message)
        if not self.origin:
            run.watch.found(self.network.spec.name)
        run.calls[name] += 1
        child = Frame(run, self.network, self.sly_data)
        child.memo = child.memo if memo is None else memo
        child.parent, child.muted, child.prefix = self, self.muted, self.prefix
        child.agent, child.chat_history = self.agent, self.chat_history
        child.origin, child.instances = (*self.origin, name), (*self.instances, run.calls[name])
        return child

    def across(self, network: CompiledNetwork, sly_data: Json, *, muted: bool) -> Frame:
        """This place, as the client of another network."""
        self.run.enter(sly_data)
        inside = copy(self)
        inside.parent, inside.network, inside.sly_data = self, network, sly_data
        inside.muted, inside.prefix, inside.usage = self.muted or muted, network.prefix, Usage()
        return inside

    def aside(self, memo: Json) -> Frame:
        """This place with another memo, for a second graph that runs here."""
        inside = copy(self)
        inside.parent, inside.memo, inside.layers, inside.usage = self, memo, None, Usage()
        return inside

    @property
    def home(self) -> Frame:
        """Its memo lasts for one call of this frame's network."""
        return next(frame for frame in self.lineage() if frame.is_client)

    @property
    def outputs(self) -> Json:
        """By node, the last `output` and the number of `runs`."""
        outputs: Json = self.home.memo.setdefault("outputs", {})
        return outputs

    @property
    def variables(self) -> Variables:
        """The conversation's, except inside a called network that declares its own."""
        own = (
            each.memo["variables"] for each in self.lineage() if each.is_client and "variables" in each.memo
        )
        values = next(own, None)
        return self.run.variables if values is None else Variables(values, self.run.variables.private)

    @property
    def nearest_agent(self) -> Frame:
        return next((frame for frame in self.lineage() if frame.layers is not None), self)

    def lineage(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    def start_model_call(self) -> None:
        self.run.admit_model_call()
        self._count(Usage(model_calls=1))

    def record_usage(self, model: str, usage: Usage, seconds: float | None = None) -> None:
        self._count(usage)
        if seconds is not None and self.tracing:
            one = replace(usage, model_calls=1)
            self.emit(
                Message(role="model", text="", usage=replace(one, models={model: one}), seconds=seconds)
            )
        share = self.run.usage.models.setdefault(model, Usage())
        share.add(usage)
        share.model_calls += 1
        self.run.check_spending()

    def _count(self, usage: Usage) -> None:
        total = self.run.usage
        total.add(usage)
        total.agents.setdefault(self.agent, Usage()).add(usage)
        if self.run.turn.trace:
            for frame in self.lineage():
                frame.usage.add(usage)

    @property
    def tracing(self) -> bool:
        return (self.run.turn.trace or self.run.watch.with_text) and not self.muted

    @property
    def veiled(self) -> bool:
        """Whether an agent above has a guard that this frame's agent lacks, and so never applied."""
        own, *above = [frame.layers for frame in self.lineage() if frame.layers is not None] or [()]
        specs = [layer.plan.spec for layer in own]
        return any(Reach.RESULTS in each.reach and each.plan.spec not in specs for each in chain(*above))

    def filters(self) -> list[OutputFilter]:
        """Fresh output filters from this agent's middleware and its ancestors', innermost first."""
        layers: list[Layer] = []
        for frame in self.lineage():
            nearer = [layer.plan.spec for layer in layers]
            filtering = (layer for layer in reversed(frame.layers or ()) if layer.plan.traits.filters)
            layers += [layer for layer in filtering if layer.plan.spec not in nearer]
        return [found for layer in layers if (found := layer.output_filter())]

    def screen(self, value: Any) -> Any:
        """Pass every string in the value through the output filters."""
        if isinstance(value, dict):
            return {self.screen(key): self.screen(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.screen(item) for item in value]
        if isinstance(value, str) and value and (filters := self.filters()):
            if len(value) > MAX_SCREENED:  # Filters run on the event loop.
                return WITHHELD
            try:
                for each in filters:
                    value = each.feed(value) + each.flush()
            except Exception:  # A filter that blocks must not make a traced turn end differently.
                return WITHHELD
        return value

    def emit(self, event: Event) -> None:
        if self.muted:
            return
        changes: Json = {"origin": self.origin, "instances": self.instances}
        veiled = not isinstance(event, Progress) and self.veiled
        for name, blank in (("text", WITHHELD), ("args", {}), ("structure", None)):
            if value := getattr(event, name, None):
                changes[name] = blank if veiled else self.screen(value)
        event = replace(event, **changes)
        if self.traced is not None:
            self.traced.append(event)
        if self.run.turn.trace or isinstance(event, Progress):
            self.run.emit(event)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Tell the telemetry, and a client that asked for it, when this frame starts and finishes."""
        watch, is_shown = self.run.watch, self.run.turn.activity and not self._is_backstage()
        if is_shown:
            self.emit(Progress(structure={"activity": "started"}))
        if watch.with_text:
            self.traced = []
        work = Work(watch.tracer, self.network.spec.name, self.origin[-1])
        try:
            yield
        except BaseException as error:
            self._end(work, error)
            raise
        else:
            self._end(work, None)
        finally:
            if is_shown:
                self.emit(Progress(structure={"activity": "finished"}))

    def _end(self, work: Work, error: BaseException | None) -> None:
        if work.span and self.traced:
            work.span.set_messages(self.traced, self.run.mask)
        if work.span and len(self.origin) == 1 and work.label != RESERVED:  # A model may write its `allow`.
            with suppress(TurnError, ValueError):  # What JSON cannot hold must not fail the turn.
                if shown := allowed(self.sly_data, self.network.front_man.node.allow.to_tracing.sly_data):
                    work.span.set("neuro_net.sly_data", jsonish.dumps(self.screen(shown)).decode())
        work.end(error, is_agent=self.layers is not None)

    def _is_backstage(self) -> bool:
        above = (frame.streaming for frame in self.lineage() if frame is not self)
        return not self.run.turn.trace and any(each and not each.show_tool_to_user for each in above)

    def explain(self, error: BaseException) -> str:
        """Describe an exception without the secrets in it."""
        text = str(error) if isinstance(error, TurnError) else f"{type(error).__name__}: {error}"
        return self.run.mask(text)
