"""Tools that live in other processes: networks on other servers, A2A agents and MCP servers."""

from pathlib import Path

from yarl import URL

from neuro_net.config.schema import McpSpec, NodeSpec
from neuro_net.config.settings import Settings
from neuro_net.runtime.mesh.contract import Mesh
from neuro_net.runtime.models.pool import Pool
from neuro_net.runtime.outside.a2a_agent import A2aAgent, agent_name, is_card
from neuro_net.runtime.outside.extras import lacking
from neuro_net.runtime.outside.mcp_connections import Connections
from neuro_net.runtime.outside.mcp_servers import Server, ServerInfo, read_server_info
from neuro_net.runtime.outside.mcp_tools import Listing, McpTools
from neuro_net.runtime.outside.recent import Recent
from neuro_net.runtime.outside.remote import Address, RemoteNetwork
from neuro_net.runtime.tools.base import NodeTool, ToolSource
from neuro_net.runtime.tools.external import tool_name

# A call ends before its agent's time does, so that the agent can still answer without it.
SHARE_OF_TIME = 0.8


class Outside:
    """One server's connections to them."""

    def __init__(self, settings: Settings, root: Path) -> None:
        """Raises ConfigError."""
        file = settings.mcp_servers_info_file
        self._info = read_server_info(Path(file), root) if file else {}
        self.mesh = Mesh()
        self._root = root
        self._pool = Pool()
        self._connections = Connections(settings.max_message_bytes)
        self._networks: Recent[NodeTool] = Recent(keep_seconds=30)
        self._listings: Recent[Listing] = Recent(keep_seconds=300)

    def source(self, entry: str | McpSpec, node: NodeSpec) -> ToolSource:
        """For a URL, a peer or an MCP server in `tools`. Connects to nothing yet. Raises ConfigError."""
        seconds, place = node.max_execution_seconds * SHARE_OF_TIME, node.source.at("tools")
        if isinstance(entry, str) and entry.startswith("mesh:"):
            from neuro_net.runtime.mesh.tools import MeshTools  # Late: it imports this package's `hops`.

            return MeshTools(entry, node, seconds, self.mesh)
        try:
            if isinstance(entry, str) and is_card(_checked(entry)):
                return self._agent(entry, node, seconds)
            if isinstance(entry, str) and not self._is_mcp(entry):
                address = Address(entry)
                name = self._name(address, node)
                return RemoteNetwork(address, name, node.allow, seconds, self._pool, self._networks)
            spec = McpSpec(url=entry) if isinstance(entry, str) else entry
            if spec.url is not None:
                _checked(spec.url)
        except ValueError as error:
            raise place.error(f"a URL in 'tools' is wrong: {error}") from None
        if advice := lacking("mcp"):
            raise place.error(f"an MCP server {advice}")
        info = self._info.get(spec.url or "") or ServerInfo()
        server = Server(spec.url, spec.command, spec.args, tuple(spec.env.items()), self._root)
        only = info.tools if spec.tools is None else spec.tools
        return McpTools(server, info.http_headers, only, seconds, self._connections, self._listings)

    async def aclose(self) -> None:
        await self._networks.aclose()
        await self._listings.aclose()
        await self._connections.aclose()
        await self._pool.aclose()

    def _agent(self, card: str, node: NodeSpec, seconds: float) -> A2aAgent:
        if advice := lacking("a2a"):
            raise node.source.at("tools").error(f"an A2A agent {advice}")
        headers = (self._info.get(card) or ServerInfo()).http_headers
        server = Server(card, None, (), (), self._root)
        return A2aAgent(server, headers, agent_name(card, node), node.allow, seconds, self._networks)

    def _is_mcp(self, reference: str) -> bool:
        url = _checked(reference)
        return reference in self._info or "mcp" in (*(url.host or "").split("."), *url.parts)

    def _name(self, address: Address, node: NodeSpec) -> str:
        """The server's name is added where the agent has another network of the same name."""
        others = [each for each in node.tools if isinstance(each, str) and each != address.reference]
        paths = (URL(each).path.rstrip("/") for each in others if "/" in each)
        name = f"/{address.network}"
        return tool_name(f"/{address.api.host}_{address.api.port}{name}" if name in paths else name)


def _checked(text: str) -> URL:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("it should begin with http:// or https:// and a host")
    return url
