"""The OpenAPI document, made from the endpoints and the types that check their requests."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import compile_path

from neuro_net.context import Caller
from neuro_net.events import Json
from neuro_net.transports.http.bodies import json_response
from neuro_net.transports.http.endpoint import Endpoint


def openapi_endpoint(path: str) -> Endpoint:
    async def openapi(request: Request, caller: Caller) -> Response:
        return json_response(request.app.state.openapi())

    return Endpoint("GET", path, openapi, "This document.", public=True)


def document(endpoints: Sequence[Endpoint], version: str) -> Json:
    types = dict.fromkeys(
        kind for each in endpoints for kind in (each.body, each.reply, each.failure) if kind
    )
    found, shared = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in types],
        ref_template="#/components/schemas/{model}",
    )
    schemas = {kind: schema for (kind, _), schema in found.items()}
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        _, path, parameters = compile_path(endpoint.path)
        paths.setdefault(path, {})[endpoint.method.lower()] = _operation(endpoint, [*parameters], schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "neuro_net", "version": version},
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint, parameters: Sequence[str], schemas: Mapping[Any, Json]) -> Json:
    def content(kind: Any, media_type: str = "application/json") -> Json:
        return {"content": {media_type: {"schema": schemas[kind]}}}

    operation = {
        "summary": endpoint.summary,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in parameters
        ],
        "responses": {
            "200": {"description": "Success.", **content(endpoint.reply, endpoint.media_type)},
            "default": {"description": "The request was refused.", **content(endpoint.failure)},
        },
    }
    if not endpoint.public:
        operation["security"] = [{"bearer": []}, {}]  # Needed only with --auth.
    if endpoint.body:
        operation["requestBody"] = {"required": True, **content(endpoint.body)}
    return operation
