"""Makes sample-store.db: `python tests/sessions/make_sample_store.py`.

The file stands for users' stores. Once a release has written its format, add a new sample beside it instead.
"""

import asyncio
import os
import sqlite3
import tempfile
import textwrap
from contextlib import aclosing, closing
from pathlib import Path

from counter import FILES, clerk

from neuro_net import Network
from neuro_net.stores import Key, Put, open_store
from neuro_net.testing import ScriptedEndpoint

SAMPLE = Path(__file__).with_name("sample-store.db")
KEY = "the key of the sample store"
RESERVATION = "copy-00000000-0000-0000-0000-000000000000"


async def fill(root):
    async with Network.load(root / "registries", secret_key=KEY) as network:
        await network.chat("do remember:7", session_id="talk")
        await network.chat("do charge:1 back_office:1", session_id="paused", sly_data={"card": "4111"})
    # A deployed reservation would expire within a day.
    async with aclosing(open_store(None, root)) as store:
        await store.write(
            Put(Key("default", "reservation", RESERVATION), b'{"copy_of":"main"}', owner="anonymous")
        )


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedEndpoint(clerk) as endpoint:
        os.environ.update(OPENAI_BASE_URL=endpoint.url, OPENAI_API_KEY="sk-test-0123456789")
        root = Path(folder)
        for name, text in FILES.items():
            (root / name).parent.mkdir()
            (root / name).write_text(textwrap.dedent(text))
        asyncio.run(fill(root))
        SAMPLE.unlink(missing_ok=True)
        with closing(sqlite3.connect(root / ".neuro-net/store.db")) as database:
            database.execute("VACUUM INTO ?", [str(SAMPLE)])


if __name__ == "__main__":
    main()
