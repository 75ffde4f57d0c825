"""Where a service's store is, and keeping it clear of expired records."""

import asyncio
import logging
import os
from pathlib import Path

from neuro_net.config.registry import Registry
from neuro_net.config.settings import Settings
from neuro_net.errors import TurnError
from neuro_net.stores import Store, open_store
from neuro_net.stores.vault import Vault

log = logging.getLogger(__name__)

SWEEP_SECONDS = 60.0


def store_for(settings: Settings, registry: Registry) -> tuple[Store, Vault]:
    url, root = settings.store, registry.root
    if registry.bundled and not url:  # The working directory is then no project of ours to write in.
        root = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "neuro-net")  # noqa: PTH111 - never raises
        nearest = next(each for each in (root, *root.parents) if os.path.exists(each))  # noqa: PTH110 - never raises
        if not (root.is_absolute() and os.access(nearest, os.W_OK)):
            url = "memory://"
    return open_store(url, root), Vault(settings.secret_key, url, root)


async def sweep_for_ever(store: Store) -> None:
    while True:
        try:
            if removed := await store.sweep():
                log.debug("removed %d expired records", removed)
        except TurnError as error:
            log.warning("expired records were not removed: %s", error)
        await asyncio.sleep(SWEEP_SECONDS)
