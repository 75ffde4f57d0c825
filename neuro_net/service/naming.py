"""The keys of records that belong to one caller."""

from neuro_net.context import Caller
from neuro_net.errors import Code, TurnError
from neuro_net.stores.base import Key

MAX_ID = 200


def own_key(caller: Caller, kind: str, id: str) -> Key:
    """The subject is part of the key, so no caller can name another's record."""
    if not (isinstance(id, str) and 0 < len(id) <= MAX_ID and id.isprintable()):
        raise TurnError(Code.INVALID_REQUEST, f"a {kind} id must have 1 to {MAX_ID} printable characters")
    return Key(caller.tenant, kind, f"{caller.subject}\n{id}")


def id_in(key: Key) -> str:
    return key.id.rpartition("\n")[2]


def subject_in(key: Key) -> str:
    return key.id.rpartition("\n")[0]
