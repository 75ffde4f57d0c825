"""One middleware entry, resolved and checked: everything that can be known before a call."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

from langchain.agents.middleware import AgentMiddleware

from neuro_net.config.schema import MiddlewareSpec
from neuro_net.errors import ConfigError, Problem
from neuro_net.events import Json
from neuro_net.runtime.binding.binder import Binder
from neuro_net.runtime.binding.recipes import Recipe
from neuro_net.runtime.binding.signatures import signature_of
from neuro_net.runtime.injection import INJECTABLES, check_grant, wanted
from neuro_net.runtime.middleware.traits import Traits

Middleware = AgentMiddleware[Any, Any, Any]

NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
WRAP_HOOKS = ("wrap_model_call", "wrap_tool_call")


@dataclass(frozen=True, slots=True)
class Hook:
    method: str
    is_async: bool
    takes: tuple[str, ...]
    """A node hook's parameters after `state`."""
    jumps: tuple[str, ...]
    pauses: bool
    outside_graph: bool

    @classmethod
    def of(cls, kind: type, name: str) -> Self | None:
        """The async form if the class has one, unless a subclass has since replaced only the sync form."""
        owners = (each for each in kind.__mro__ if each is not AgentMiddleware)
        owner = next((each for each in owners if name in vars(each) or f"a{name}" in vars(each)), None)
        if owner is None:
            return None
        method = f"a{name}" if f"a{name}" in vars(owner) else name
        function = getattr(kind, method)
        _, _, *rest = inspect.signature(function).parameters.values()
        takes = [
            each.name for each in rest if each.default is each.empty or each.name in ("runtime", "config")
        ]
        forms = (getattr(kind, name), getattr(kind, f"a{name}"))
        jumps = next((each.__can_jump_to__ for each in forms if hasattr(each, "__can_jump_to__")), ())
        pauses = hasattr(inspect.getmodule(owner), "interrupt")
        is_async, outside = inspect.iscoroutinefunction(function), vars(owner).get("outside_graph", False)
        return cls(method, is_async, tuple(takes), tuple(jumps), pauses, outside and not jumps)


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    spec: MiddlewareSpec
    name: str
    hooks: dict[str, Hook]
    traits: Traits
    recipe: Recipe | None
    needs: tuple[str, ...]
    shared: Middleware | None
    lasting: tuple[Any, ...] = ()
    """What the network starts and closes."""

    def build(self, live: Mapping[str, Any]) -> Middleware:
        return self.recipe.build(live) if self.recipe else self.shared  # type: ignore[return-value]

    @classmethod
    def of(cls, spec: MiddlewareSpec, binder: Binder) -> Self:
        """Raise ConfigError with every problem of the entry."""
        target = binder.find(spec.class_path, spec.source.at("class"))
        kind = target if inspect.isclass(target) else type(target)
        if not issubclass(kind, AgentMiddleware):
            message = f"'{spec.class_path}' is not a subclass of LangChain's AgentMiddleware"
            raise ConfigError(spec.source.at("class").problem(message))
        traits, hooks = Traits.of(kind, spec.streams), _hooks_of(kind, spec)
        if target is not kind:  # Made by one of LangChain's decorators, such as @before_model.
            if spec.args:
                message = f"'{spec.class_path}' is an instance, so it takes no args"
                raise ConfigError(spec.source.at("args").problem(message))
            return cls(spec, kind.__name__, hooks, traits, None, (), target)
        recipe, lasting = _recipe_of(kind, {**traits.defaults, **spec.args}, spec, binder)
        check_grant(recipe.needs, spec.allow, spec.source)
        if spec.shared:
            if recipe.needs:
                message = f"{kind.__name__} is shared, so it cannot have one call's {', '.join(recipe.needs)}"
                raise ConfigError(spec.source.at("shared").problem(message))
            instance = _construct(recipe, spec)
            return cls(spec, kind.__name__, hooks, traits, None, (), instance, (*lasting, instance))
        # An object among the arguments may need a key, which validation must not.
        if traits.checked_at_load and all(_is_langchains(part.target) for part in list(recipe.parts())[1:]):
            _construct(recipe, spec)
        return cls(spec, kind.__name__, hooks, traits, recipe, recipe.needs, None, lasting)

    def misspelt_tools(self, known: list[str]) -> Iterator[Problem]:
        """A guard on a misspelt tool would guard nothing. Other names may be tools that come at run time."""
        for argument in self.traits.tool_name_args:
            names = self.spec.args.get(argument) or ()
            for name in [names] if isinstance(names, str) else names:
                if name not in known and (close := get_close_matches(str(name), known, n=1, cutoff=0.75)):
                    message = f"{self.name}: there is no tool '{name}'; did you mean '{close[0]}'?"
                    yield self.spec.source.at("args", argument).problem(message)


def _recipe_of(
    kind: type, args: Json, spec: MiddlewareSpec, binder: Binder
) -> tuple[Recipe, tuple[Any, ...]]:
    """A classmethod `load(project_root, ...)` takes the args, once. Each instance gets its result."""
    load, source = getattr(kind, "load", None), spec.source.at("args")
    if not (inspect.ismethod(load) and "project_root" in inspect.signature(load).parameters):
        return binder.bind(kind, args, source), ()
    given = {name: value for name, value in args.items() if name not in INJECTABLES}
    loading = binder.bind(load, given | {"project_root": binder.root}, source, name=kind.__name__)
    loaded = _construct(loading, spec, kind.__name__)
    return Recipe(kind, (loaded,), {}, wanted(signature_of(kind).parameters, args)), (loaded,)


def _hooks_of(kind: type, spec: MiddlewareSpec) -> dict[str, Hook]:
    try:
        return {name: hook for name in NODE_HOOKS + WRAP_HOOKS if (hook := Hook.of(kind, name))}
    except (TypeError, ValueError):
        message = (
            f"{kind.__name__}: a hook must be a method of (self, state, runtime) or (self, request, handler)"
        )
        raise ConfigError(spec.source.at("class").problem(message)) from None


def _construct(recipe: Recipe, spec: MiddlewareSpec, name: str = "") -> Middleware:
    stand_ins: dict[str, Any] = {**dict.fromkeys(recipe.needs), "sly_data": {}, "chat_history": []}
    try:
        return recipe.build(stand_ins)  # type: ignore[no-any-return]
    except Exception as error:
        message = f"{name or recipe.target.__name__} refuses its arguments: {error}"
        raise ConfigError(spec.source.at("args").problem(message)) from None


def _is_langchains(target: Any) -> bool:
    return bool(target.__module__.startswith("langchain."))
