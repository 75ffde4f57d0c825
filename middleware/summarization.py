"""Replaces the older part of a long conversation with a summary."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Annotated, Any, Literal, TypedDict

from langchain.agents import middleware as langchain
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.summarization import DEFAULT_SUMMARY_PROMPT
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately, get_buffer_string
from pydantic import Field, PositiveInt

from .side_calls import carry_on_after

Fraction = Annotated[float, Field(gt=0, le=1)]
Size = tuple[Literal["messages", "tokens"], PositiveInt] | tuple[Literal["fraction"], Fraction]

_CHARACTERS_PER_TOKEN = 4
_SMALLEST_PORTION = 1000


class Sizes(TypedDict, total=False):
    messages: PositiveInt
    tokens: PositiveInt
    fraction: Fraction


class SummarizationMiddleware(AgentMiddleware):
    """LangChain's class decides when to summarise and where to cut.

    It runs here around the model call, not before it. There the agent's model is known, and the messages
    have passed every outer guard.
    """

    streams = True
    checked_at_load = True

    def __init__(
        self,
        chat_history: list[BaseMessage],
        *,
        model: BaseChatModel | None = None,
        trigger: Size | Sizes | list[Size | Sizes] | None = None,
        keep: Size | Sizes = ("messages", 4),
        keep_summary_in_context: bool = True,
        summary_prompt: str = DEFAULT_SUMMARY_PROMPT,
        trim_tokens_to_summarize: PositiveInt | None = None,
        token_counter: Callable[[Iterable[Any]], int] | None = None,
    ) -> None:
        if isinstance(keep, dict) and len(keep) != 1:
            raise ValueError("keep takes one of messages, tokens and fraction")
        if trigger in ([], {}) or (isinstance(trigger, list) and {} in trigger):
            raise ValueError("trigger needs messages, tokens or fraction")
        _check_prompt(summary_prompt)
        self._history = chat_history
        # The client has these already. A summary of anything newer could tell it what a guard would not.
        self._public = {each.id for each in chat_history} if keep_summary_in_context else set()
        self._model = model
        self._prompt = summary_prompt
        self._portion = trim_tokens_to_summarize and trim_tokens_to_summarize * _CHARACTERS_PER_TOKEN
        self._options: dict[str, Any] = {
            "trigger": trigger or [("messages", 40), ("tokens", 32_000)],
            "keep": next(iter(keep.items())) if isinstance(keep, dict) else keep,
            "token_counter": token_counter or count_tokens_approximately,
        }
        self._cutter: langchain.SummarizationMiddleware[Any, Any] | None = None
        self._covered: list[AnyMessage] = []
        self._summary: list[AnyMessage] = []
        self._failed = False

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        messages: list[AnyMessage] = [each for each in request.messages if each.type != "system"]
        if _contents(messages[: len(self._covered)]) != _contents(self._covered):
            self._covered, self._summary = [], []  # Other middleware has rewritten the past.
        if not self._failed:
            await self._shorten(messages, request)
        if not self._summary:
            return await handler(request)
        notes = [each for each in request.messages if each.type == "system"]
        return await handler(request.override(messages=[*notes, *self._shortened(messages)]))

    def _shortened(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        return [*self._summary, *messages[len(self._covered) :]]

    async def _shorten(self, messages: list[AnyMessage], request: ModelRequest) -> None:
        self._model = self._model or request.model
        # The agent's model gives the context size for fractions, whichever model writes the summary.
        self._cutter = self._cutter or langchain.SummarizationMiddleware(
            request.model, summarizer=self._summarise, trim_tokens_to_summarize=None, **self._options
        )
        try:
            update = await self._cutter.abefore_model(
                {"messages": self._shortened(messages)}, request.runtime
            )
        except Exception as error:
            self._failed = True
            return carry_on_after(error, "the summary failed, so the conversation stays whole")
        if update is None:
            return None
        _, summary, *kept = update["messages"]
        replaced = {each.id for each in self._summary}
        self._covered, self._summary = messages[: len(messages) - len(kept)], [summary]
        summary.id = f"summary-{self._covered[-1].id}"
        if (covered := {each.id for each in self._covered}) <= self._public:
            gone = covered | replaced
            first = next((at for at, each in enumerate(self._history) if each.id in gone), 0)
            self._history[first:] = [
                summary,
                *(each for each in self._history[first:] if each.id not in gone),
            ]
        return None

    async def _summarise(self, messages: list[AnyMessage]) -> str:
        """What is too long for one call goes in portions, each with the summary so far."""
        assert self._model is not None
        text, summary, done = get_buffer_string(messages, format="xml"), "", 0
        size = self._portion or len(text)
        while done < len(text):
            earlier = f"<earlier_summary>{summary}</earlier_summary>\n" if summary else ""
            try:
                reply = await self._model.ainvoke(
                    self._prompt.format(messages=earlier + text[done : done + size])
                )
            except ContextOverflowError:
                if (size := size // 2) < _SMALLEST_PORTION:
                    raise
                continue
            if not (summary := reply.text.strip()):
                raise EmptySummaryError
            done += size
        return summary


class EmptySummaryError(Exception):
    """It would stand in for the conversation, and hold nothing of it."""


def _contents(messages: Sequence[BaseMessage]) -> list[Any]:
    return [each.content for each in messages]


def _check_prompt(prompt: str) -> None:
    try:
        is_sound = prompt.format(messages="a") != prompt.format(messages="b")
    except (LookupError, ValueError, AttributeError):
        is_sound = False
    if not is_sound:
        raise ValueError("summary_prompt must hold {messages}, and any other brace must be doubled")
