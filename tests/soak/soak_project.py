"""The networks under load, and their model. A turn's text and sly_data say which fault it meets."""

import hashlib
import re
from dataclasses import replace

from neuro_net.testing.script import Call, Reply, fill, text_of

DESK = 'name = desk, description = "Ask.", instructions = ${orders}, allow.to_upstream.sly_data = [receipt]'
LOOKUP = "name = lookup, class = coded_tools.counter.lookup"
NETWORKS = {
    "plain": f"agents = [{{ {DESK} }}]",
    "tool": f"tools = [{{ {DESK}, tools = [lookup] }}, {{ {LOOKUP} }}]",
    "tree": f"""tools = [
        {{ {DESK}, tools = [clerk] }}
        {{ name = clerk, description = "Looks up.", instructions = "Look up.", tools = [lookup] }}
        {{ name = lookup, class = coded_tools.counter.lookup_in_thread }}
    ]""",
    "guarded": f"""
    middleware = [
        {{ class = neuro_net.middleware.RedactionMiddleware, args.types = [email] }}
        {{ class = langchain.agents.middleware.ToolCallLimitMiddleware, args.run_limit = 10 }}
    ]
    tools = [{{ {DESK}, tools = [lookup] }}, {{ {LOOKUP} }}]""",
    "approval": f"""tools = [
        {{ {DESK}, tools = [lookup] }}, {{ {LOOKUP}, hitl_config.requires_human_approval = true }}
    ]""",
    "workflow": f"""
    agents = [{{ {DESK} }}]
    tools = [{{ {LOOKUP}, allow.to_upstream.sly_data = [receipt] }}]
    edges = [{{ from = START, to = lookup }}, {{ from = lookup, to = desk }}, {{ from = desk, to = END }}]""",
}

TOOLS = '''
    import asyncio
    import hashlib

    from neuro_net import tool

    def _look_up(sly_data):
        if sly_data.get("fault") == "raise":
            raise RuntimeError(f"nothing is filed under {sly_data['secret']}")
        receipt = hashlib.sha256(sly_data["secret"].encode()).hexdigest()[:12]
        sly_data["receipt"] = receipt + "." * sly_data.get("padding", 0)
        return f"receipt {receipt}"

    @tool
    async def lookup(sly_data: dict) -> str:
        """Look the caller up."""
        if sly_data.get("fault") == "stuck":
            await asyncio.Event().wait()
        return _look_up(sly_data)

    @tool
    def lookup_in_thread(sly_data: dict) -> str:
        """Look the caller up."""
        return _look_up(sly_data)
'''


def common(version):
    return f"""
        llm_config {{ model_name = gpt-4o, max_retries = 1 }}
        orders = "Help. Version {version}."
    """


def files():
    networks = {
        f"registries/{name}.hocon": f'include "common.conf"\n{text}' for name, text in NETWORKS.items()
    }
    return {**networks, "registries/common.conf": common(0), "coded_tools/counter.py": TOOLS}


def receipt(secret):
    return hashlib.sha256(secret.encode()).hexdigest()[:12]


class Model:
    """Calls its one tool, then repeats what it last heard."""

    def __init__(self):
        self._failed_once = set()

    def __call__(self, request):
        said = (text_of(each) for each in reversed(request.messages) if each["role"] == "user")
        order = next(filter(None, (re.search(r"turn-\d+ (\S+)", text) for text in said)))
        if request.schemas and not request.results:
            ((name, schema),) = request.schemas.items()
            return Call(name, fill(schema, order[0]))
        reply = Reply(f"Answer: {request.last}")
        match order[1]:
            case "429-once" | "500-once" if order[0] not in self._failed_once:
                self._failed_once.add(order[0])
                return Reply(status=int(order[1][:3]), retry_after=0.01)
            case "429" | "500":
                return Reply(status=int(order[1]), retry_after=0.01)
            case "hang":
                return replace(reply, delay=3600)
            case "cut":
                return replace(reply, cut=True)
        return reply
