"""Makes users' imports of neuro-san's public interfaces resolve to ours, and refuses its other modules."""

import builtins
import sys
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from neuro_net.runtime.importing import loading

PACKAGE = "neuro_san"

_OURS = {
    "interfaces.agent_progress_reporter.AgentProgressReporter": "context:ProgressReporter",
    "interfaces.coded_tool.CodedTool": "coded_tool:CodedTool",
    "interfaces.reservation.Reservation": "context:Reservation",
    "interfaces.reservationist.Reservationist": "context:Reservationist",
    "internals.graph.activations.branch_activation.BranchActivation": "neuro_san.helpers:BranchActivation",
    "internals.journals.journal.Journal": "context:Journal",
    "internals.reservations.reservation_util.ReservationUtil": "neuro_san.helpers:ReservationUtil",
    "internals.run_context.utils.activation_capsule.ActivationCapsule": "context:ActivationCapsule",
    "message.types.agent_message.AgentMessage": "neuro_san.helpers:AgentMessage",
    "middleware.llm_config_tool_selector_middleware.LlmConfigToolSelectorMiddleware": (
        "middleware:ToolSelectorMiddleware"
    ),
    "middleware.network_copy_middleware.NetworkCopyMiddleware": "middleware:NetworkCopyMiddleware",
    "middleware.neuro_san_summarization_middleware.NeuroSanSummarizationMiddleware": (
        "middleware:SummarizationMiddleware"
    ),
    "test.llms.chat_mock_llm.ChatMockLlm": "neuro_san.echo_model:ChatMockLlm",
}
CLASSES = {f"{PACKAGE}.{theirs}": f"neuro_net.{ours}" for theirs, ours in _OURS.items()}
_MODULES = {path.rsplit(".", up)[0] for path in CLASSES for up in range(1, path.count(".") + 1)}


@cache
def install() -> None:
    """Call before any project code is imported."""
    if find_spec(PACKAGE) is None:
        sys.meta_path.insert(0, _Finder())
    else:
        # The real modules keep their places in sys.modules, so the program can still use them. Only the
        # import statement knows who is asking.
        builtins.__import__ = partial(_import, builtins.__import__)


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not _is_theirs(name):
            return None
        if name not in _MODULES:
            raise _refusal(name)
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _StandIn(ModuleType):
    """Imports each class when it is asked for, since some are slow to import."""

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__name__}.{name}"
        if path in CLASSES:
            return resolve_name(CLASSES[path])
        if path in _MODULES:
            return _StandIn(path)
        if name == "__all__":
            return [each.rpartition(".")[2] for each in CLASSES if each.rpartition(".")[0] == self.__name__]
        raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")


def _import(
    original: Any,
    /,
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    if not level and _is_theirs(name) and not _is_theirs((globals or {}).get("__name__", "")):
        wanted = [f"{name}.{each}" for each in fromlist or () if each != "*"] or [name]
        others = [path for path in wanted if path not in CLASSES and path not in _MODULES]
        # The program's own `import neuro_san` means the real one.
        if not others and (loading.get() or wanted != [PACKAGE]):
            return _StandIn(name if fromlist else PACKAGE)
        if loading.get() and not _is_client(others[0]):
            raise _refusal(others[0] if name in _MODULES else name)
    return original(name, globals, locals, fromlist, level)


def _is_client(module: str) -> bool:
    return module.split(".")[1:2] == ["client"]


def _is_theirs(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE


def _refusal(module: str) -> ImportError:
    if _is_client(module):
        return ImportError(f"'{module}' is neuro-san's client: install neuro-san, or use neuro_net.Client")
    supplied = "only its public interfaces, such as CodedTool and BranchActivation"
    return ImportError(f"'{module}' is among neuro-san's internals, and neuro_net supplies {supplied}")
