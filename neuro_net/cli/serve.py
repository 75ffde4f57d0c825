"""`neuro-net serve`, with a flag for each setting."""

import gc
from dataclasses import Field, fields
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from neuro_net.cli.project import RegistryArgument, load_settings, log_to_stderr
from neuro_net.config.settings import Settings


def serve(registry: RegistryArgument = None, **flags: Any) -> None:
    """Serve a registry's networks over gRPC and HTTP.

    Each flag is also a variable, in the environment or the project's .env:
    --grpc-port is NEURO_NET_GRPC_PORT.
    """
    settings = load_settings(registry, **flags)
    log_to_stderr(settings.log_level)

    if settings.workers > 1:
        from neuro_net import workers

        workers.supervise(settings)
    else:
        gc.disable()  # Until the server is up: nearly all that starting makes is there to stay.
        from neuro_net import server

        server.serve(settings)


def flag(setting: Field[Any]) -> Parameter:
    """Declare a flag that passes its text on, so that Settings alone checks values and applies defaults."""
    kinds = (setting.type, *get_args(setting.type))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    default = "" if setting.default is None else f"  [default: {str(setting.default).lower()}]"
    option = typer.Option(
        help=setting.metadata["help"] + default,
        metavar="|".join(choices) or ("N" if int in kinds or float in kinds else "TEXT"),
    )
    accepted = bool | None if setting.type is bool else str | None
    return Parameter(
        setting.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[accepted, option]
    )


_flags = [flag(setting) for setting in fields(Settings) if setting.name != "registry"]
_declared = signature(serve)
serve.__signature__ = _declared.replace(parameters=[_declared.parameters["registry"], *_flags])  # type: ignore[attr-defined]
