"""Names a session after its first exchange."""

from contextlib import suppress
from dataclasses import replace

from neuro_net.runtime.history import text_of
from neuro_net.runtime.network import CompiledNetwork
from neuro_net.runtime.run import Overrides
from neuro_net.service.sessions.histories import Messages
from neuro_net.service.sessions.records import Records, Stored
from neuro_net.stores.base import Conflict

MAX_TITLE = 80
_EXCERPT = 1000
_INSTRUCTIONS = (
    "Write a title of at most six words for the conversation below, in its language. "
    "Reply with the title alone."
)


async def give_title(
    records: Records, session: Stored, network: CompiledNetwork, tenant: Overrides | None, messages: Messages
) -> None:
    title = " ".join((await _draft(network, tenant, messages)).split()).strip("\"'“”*#. ")[:MAX_TITLE]
    while (now := await records.read(session.key)) and now.head.uid == session.head.uid:
        with suppress(Conflict):
            await records.store.write(records.put(now, replace(now.head, title=now.head.title or title)))
            return


async def _draft(network: CompiledNetwork, tenant: Overrides | None, messages: Messages) -> str:
    """From the stored history, which has been through the middleware, and not from what the client sent."""
    front_man = network.front_man
    said = [each for each in messages if each["role"] != "tool" and each["text"]][:4]
    # Such a hook may keep from the model what the history holds, and this call would go round it.
    if any("wrap_model_call" in plan.hooks for plan in front_man.stack.plans):
        return next((str(each["text"][:_EXCERPT]) for each in said), "")
    excerpt = "\n".join(f"{each['role']}: {each['text'][:_EXCERPT]}" for each in said)
    model = front_man.model_with(network.models, tenant.llm_config if tenant else None)
    return text_of(await model.ainvoke([("system", _INSTRUCTIONS), ("user", excerpt)]))
