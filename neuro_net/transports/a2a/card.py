"""Describes a network as an A2A agent."""

from importlib.metadata import version
from urllib.parse import quote

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from starlette.requests import Request
from starlette.responses import Response

from neuro_net.context import Caller
from neuro_net.service import Service
from neuro_net.transports.http.bodies import json_response

_MODES = ("text/plain", "application/json")
_VERSION = version("neuro-net")


async def respond(service: Service, network: str, request: Request, caller: Caller) -> Response:
    info = await service.describe(network, caller)
    description = info.description or f"The network {network}."
    # The client's own claim: a false one misleads no one else.
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else request.base_url.scheme
    url = f"{scheme}://{request.base_url.netloc}/v1/agents/{quote(network)}/a2a"
    skill = types.AgentSkill(
        id=network, name=network, description=info.greeting or description, tags=info.tags or [network]
    )
    card = types.AgentCard(
        name=network,
        description=description,
        version=str(info.metadata.get("version") or _VERSION),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=each)
            for each in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=_MODES,
        default_output_modes=_MODES,
        skills=[skill],
    )
    if service.settings.auth not in (None, "none"):
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["bearer"].SetInParent()
    return json_response(agent_card_to_dict(card))
