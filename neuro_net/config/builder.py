"""Writes a network in Python. It makes the data that a file would, which then passes the same checks."""

import inspect
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, Self

from neuro_net.coded_tool import TOOL_MARK, tool
from neuro_net.config.documents import read_document
from neuro_net.config.network import NODE_LISTS, Loaded, parse_network
from neuro_net.config.registry import Registry
from neuro_net.config.source import Source
from neuro_net.errors import did_you_mean
from neuro_net.events import Json

Model = str | Mapping[str, Any]
"""A model's name, or an `llm_config`."""

TextHook = Callable[..., Any]
"""Takes the text, and `variables` if it has that parameter; returns the text to use. May be async."""


@dataclass(frozen=True, init=False)
class Use:
    """A middleware entry. Its class gets a new instance for each agent call, as from a file."""

    target: Any
    args: Json
    keys: Json

    def __init__(self, target: type | str, /, **args: Any) -> None:
        vars(self).update(target=target, args=args, keys={})

    def with_keys(self, **keys: Any) -> Self:
        """Set the entry's other keys, such as `shared`, `streams` and `allow`."""
        self.keys.update(keys)
        return self


class NetworkBuilder:
    """Each method returns the builder. Further keywords are the keys of a file."""

    def __init__(
        self, name: str, *, model: Model | None = None, middleware: Sequence[Any] = (), **keys: Any
    ) -> None:
        self.name = name
        self.bound: Json = {}
        """The objects behind the dotted paths that this builder made up."""
        self._source = _caller()
        self._files: frozenset[Path] = frozenset()
        self._data: Json = {"agents": [], "tools": [], **keys, **self._shared_keys(model, middleware)}
        self._places: dict[str, dict[int, Source]] = {key: {} for key in NODE_LISTS}

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Start from a network file, to `bind` its tools or add to it. Raises ConfigError."""
        document = read_document(Path(path).absolute(), Registry.locate(str(path)).root)
        if not isinstance(document.data, dict):
            raise document.source.error("a network should be an object")
        builder = cls(Path(path).stem)
        builder._data |= document.data
        builder._source, builder._files = document.source, document.files
        return builder

    def agent(
        self,
        name: str,
        instructions: str,
        *,
        description: str | None = None,
        tools: Sequence[Any] = (),
        model: Model | None = None,
        middleware: Sequence[Any] = (),
        on_prompt: TextHook | None = None,
        on_response: TextHook | None = None,
        **keys: Any,
    ) -> Self:
        """Add an agent; the first is the front man. `tools` holds names, or functions to add as tools."""
        hooks = [
            Use(f"neuro_net.middleware.hooks.{kind}HookMiddleware", function=self._path(function))
            for kind, function in (("Prompt", on_prompt), ("Response", on_response))
            if function
        ]
        node = {"name": name, "instructions": instructions, "description": description, **keys}
        node |= self._shared_keys(model, [*middleware, *hooks])
        return self._add("agents", node | {"tools": [self._reference(each) for each in tools]})

    def tool(self, code: Any, *, name: str | None = None, approval: str | None = None, **keys: Any) -> Self:
        """Add a function, a CodedTool or a LangChain tool. `approval` is the question that gates it."""
        if approval is not None:
            keys["hitl_config"] = {"requires_human_approval": True, "confirmation_prompt": approval}
        return self._add("tools", {"name": name or _name_of(code), "class": self._tool_path(code), **keys})

    def bind(self, name: str, code: Any) -> Self:
        """Give a declared tool its code. Raises ConfigError if there is no such tool."""
        for key in NODE_LISTS:
            for index, node in enumerate(self._data[key]):
                if node.get("name") == name:
                    bound = {k: v for k, v in node.items() if k != "toolbox"} | {
                        "class": self._tool_path(code)
                    }
                    self._data[key] = [*self._data[key][:index], bound, *self._data[key][index + 1 :]]
                    return self
        raise _caller().error(f"there is no tool '{name}' to bind{did_you_mean(name, self._names())}")

    def load(self, name: str | None = None) -> Loaded:
        lists = {key: self._source.at(key).holding(places) for key, places in self._places.items()}
        return replace(
            parse_network(name or self.name, self._data, self._source.holding(lists)), files=self._files
        )

    def _add(self, key: str, node: Json) -> Self:
        self._places[key][len(self._data[key])] = _caller()
        self._data[key] = [*self._data[key], node]
        return self

    def _names(self) -> list[str]:
        return [node.get("name") for key in NODE_LISTS for node in self._data[key]]

    def _reference(self, entry: Any) -> Any:
        if isinstance(entry, str | dict):
            return entry
        for node in self._data["tools"]:
            if inspect.unwrap(self.bound.get(node.get("class"), len)) == entry:
                return node["name"]
        self.tool(entry)
        return _name_of(entry)

    def _shared_keys(self, model: Model | None, middleware: Sequence[Any]) -> Json:
        keys: Json = {"middleware": [self._entry(each) for each in middleware]} if middleware else {}
        if model is not None:
            keys["llm_config"] = {"model_name": model} if isinstance(model, str) else dict(model)
        return keys

    def _entry(self, entry: Any) -> Json:
        if isinstance(entry, dict):
            return entry
        use = entry if isinstance(entry, Use) else Use(entry)
        path = use.target if isinstance(use.target, str) else self._path(use.target)
        return {"class": path, "args": self._plain(use.args), **use.keys}

    def _plain(self, value: Any) -> Any:
        """An argument that a file could not hold becomes a `{ class }` that gives it."""
        if isinstance(value, dict):
            return {key: self._plain(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(each) for each in value]
        if value is None or isinstance(value, str | int | float):
            return value
        return (
            self._path(value)
            if inspect.isroutine(value) or inspect.isclass(value)
            else {"class": self._path(value)}
        )

    def _tool_path(self, code: Any) -> str:
        if inspect.isroutine(code) and not getattr(code, TOOL_MARK, False):
            code = tool(_own_copy(code))
        return self._path(code)

    def _path(self, value: Any) -> str:
        path = f"python.{_name_of(value).strip('<>')}_{len(self.bound)}"
        self.bound[path] = value
        return path


def run_file(path: Path) -> NetworkBuilder:
    """Return the `network` of a Python file, or one made of its LangGraph `graph`. Raises ConfigError."""
    try:
        names = runpy.run_path(str(path), run_name=f"neuro_net_network_{path.stem}")
    except (Exception, SystemExit) as error:
        line = error.lineno if isinstance(error, SyntaxError) else _line_in(path, error)
        raise Source(path, line).error(f"cannot be imported: {type(error).__name__}: {error}") from None
    if isinstance(names.get("network"), NetworkBuilder):
        return names["network"]  # type: ignore[no-any-return]
    if "graph" not in names:
        raise Source(path, 1).error(
            "it should define `network`, a NetworkBuilder, or `graph`, a LangGraph graph"
        )
    builder = NetworkBuilder(path.stem)
    builder._source, builder._data["agents"] = (
        Source(path, 1),
        [{"name": "graph", "description": names["__doc__"], "graph": builder._path(names["graph"])}],
    )
    return builder


def _line_in(path: Path, error: BaseException) -> int:
    frames = inspect.getinnerframes(error.__traceback__) if error.__traceback__ else []
    return next((each.lineno for each in reversed(frames) if each.filename == str(path)), 1)


def _name_of(code: Any) -> str:
    name = getattr(code, "__name__", None) or getattr(code, "name", None)
    return name if isinstance(name, str) and name.strip("<>").isidentifier() else type(code).__name__


def _own_copy(function: Callable[..., Any]) -> Callable[..., Any]:
    """A bound method cannot be marked as a tool, and the caller's function should not be."""

    async def call_async(**args: Any) -> Any:
        return await function(**args)

    def call(**args: Any) -> Any:
        return function(**args)

    return wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def _caller() -> Source:
    """The line of the user's code that is running, for problems to name."""
    frame = sys._getframe()
    while frame.f_code.co_filename == __file__ and frame.f_back:
        frame = frame.f_back
    return Source(Path(frame.f_code.co_filename), frame.f_lineno)
