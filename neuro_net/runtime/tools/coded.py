"""Makes tools of the Python objects that a node's `class` can name."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from langchain_core.tools import BaseTool, BaseToolkit, create_schema_from_function
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import ValidationError

from neuro_net.coded_tool import TOOL_MARK, CodedTool
from neuro_net.config.schema import NodeSpec
from neuro_net.events import Json
from neuro_net.runtime.binding.binder import Binder
from neuro_net.runtime.binding.signatures import signature_of
from neuro_net.runtime.frame import Frame
from neuro_net.runtime.injection import INJECTABLES, Capsule, check_grant, live_objects
from neuro_net.runtime.tools.base import NO_PARAMETERS, BadArguments, NodeTool, checker
from neuro_net.runtime.tools.toolbox import constructor_of

# A CodedTool finds these among its `args` unasked, and any other live object that the file sets to true.
ALWAYS_IN_ARGS = ("origin", "origin_str", "progress_reporter")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def coded_tools(node: NodeSpec, target: Any, binder: Binder) -> list[BaseTool]:
    """Return the node's tool, or a toolkit's several. Raises ConfigError."""
    if getattr(target, TOOL_MARK, False):
        return [_function_tool(node, target, binder)]
    if inspect.isclass(target) and issubclass(target, CodedTool):
        return [_class_tool(node, target)]
    if inspect.isclass(target) and issubclass(target, BaseTool | BaseToolkit):
        target = _constructed(node, target, binder)
    elif isinstance(target, BaseTool) and node.args:
        raise node.source.at("args").error(f"'{node.class_path}' is an instance, so it takes no args")
    if isinstance(target, BaseToolkit):
        return [each.model_copy(update={"name": f"{node.name}_{each.name}"}) for each in target.get_tools()]
    if isinstance(target, BaseTool):
        description = node.function.description or target.description
        return [target.model_copy(update={"name": node.name, "description": description})]
    kinds = "a CodedTool subclass, a function under @tool or a LangChain tool"
    raise node.source.at("class").error(f"'{node.class_path}' is not {kinds}")


def _class_tool(node: NodeSpec, kind: type[CodedTool]) -> NodeTool:
    has_async = kind.async_invoke is not CodedTool.async_invoke
    has_sync = kind.invoke is not CodedTool.invoke
    parameters = inspect.signature(kind).parameters.values()
    if not (has_async or has_sync):
        raise node.source.at("class").error(f"{kind.__name__} defines neither async_invoke nor invoke")
    for_call = getattr(kind, "for_call", None)
    if not for_call and any(each.default is each.empty and each.kind not in _VARIADIC for each in parameters):
        raise node.source.at("class").error(f"{kind.__name__}'s constructor must take no arguments")
    if not node.function.description:
        raise node.source.error("a CodedTool needs a `description` that tells the model what it does")

    listed = [name for name in node.args if name in INJECTABLES and node.args[name] is True]
    check_grant(listed, node.allow, node.source.at("args"))
    live = (*ALWAYS_IN_ARGS, *listed, *(["reservationist"] if node.allow.reservations else ()))
    fixed = {name: value for name, value in node.args.items() if name not in listed}

    async def run(frame: Frame, args: Json) -> Any:
        args = {**args, **live_objects(frame, live), **deepcopy(fixed)}
        instance = for_call(Capsule(frame), args, frame.sly_data) if for_call else kind()
        if has_async:
            try:
                return await instance.async_invoke(args, frame.sly_data)
            except NotImplementedError as error:
                # From deeper down, it means that the tool has begun: `invoke` would run it twice.
                if not has_sync or error.__traceback__.tb_next.tb_next:  # type: ignore[union-attr]
                    raise
        return await frame.run.resources.threads.run(instance.invoke, args, frame.sly_data)

    schema = node.function.parameters or NO_PARAMETERS
    check = checker(schema, nulls=True)
    return NodeTool.of("coded_tool", node.name, node.function.description, schema, run, check)


def _function_tool(node: NodeSpec, function: Callable[..., Any], binder: Binder) -> NodeTool:
    injected = [name for name in signature_of(function).parameters if name in INJECTABLES]
    # `args.tools` only declares which agents the code calls.
    args = {name: value for name, value in node.args.items() if name != "tools"}
    fixed = binder.bind(function, dict.fromkeys(injected) | args, node.source.at("args"), partial=True)
    try:
        hidden = [*injected, *fixed.kwargs]
        model: Any = create_schema_from_function(
            node.name, function, filter_args=hidden, parse_docstring=True
        )
        described = convert_to_openai_function(model)
    except Exception as error:
        raise node.source.at("class").error(
            f"{function.__name__} cannot be described to a model: {error}"
        ) from None
    if not (
        description := node.function.description or (inspect.getdoc(function) and described["description"])
    ):
        raise node.source.at("class").error(
            f"{function.__name__} needs a docstring, or the node a `description`"
        )
    needs = fixed.needs
    check_grant(needs, node.allow, node.source.at("class"))

    async def run(frame: Frame, args: Json) -> Any:
        try:
            checked = dict(model.model_validate(args))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise BadArguments("; ".join(faults)) from None
        call = fixed.bound(live_objects(frame, needs))
        if inspect.iscoroutinefunction(function):
            return await call(**checked)
        return await frame.run.resources.threads.run(call, **checked)

    if node.function.parameters:
        return NodeTool.of("coded_tool", node.name, description, node.function.parameters, run)
    return NodeTool.of("coded_tool", node.name, description, described["parameters"], run, check=dict)


def _constructed(node: NodeSpec, kind: type, binder: Binder) -> Any:
    recipe = binder.bind(constructor_of(kind) if node.toolbox else kind, node.args, node.source.at("args"))
    if recipe.needs:
        message = f"a LangChain tool is shared, so it cannot have one call's {', '.join(recipe.needs)}"
        raise node.source.at("args").error(message)
    try:
        return recipe.build({})
    except Exception as error:
        raise node.source.at("args").error(f"{kind.__name__} refuses its arguments: {error}") from None
