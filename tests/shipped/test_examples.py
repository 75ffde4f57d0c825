import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from desks import desk, entry, streamed

import neuro_net.middleware
from neuro_net import ConfigError, Network
from neuro_net.config.documents import read_document
from neuro_net.registries import middleware_examples
from neuro_net.testing import Call, Reply

EXAMPLES = Path(middleware_examples.__file__).parent


@pytest.mark.parametrize("name", neuro_net.middleware.__all__)
async def test_each_has_an_example_that_answers_its_first_query(endpoint, tmp_path, name):
    stem = re.sub(r"\B(?=[A-Z])", "_", name.removesuffix("Middleware")).lower()
    examples = shutil.copytree(EXAMPLES, tmp_path / "registries" / EXAMPLES.name)  # Some of them keep files.
    async with Network.load(examples, network=stem) as network:
        data = read_document(examples / f"{stem}.hocon", examples).data
        assert name in str(data) or any(key.startswith(stem) for key in data)
        if name != "NetworkCopyMiddleware":  # It needs a script of its own.
            assert (await network.chat(data["metadata"]["sample_queries"][0])).text.startswith("Answer")


async def test_tokens_stream_through_them_all(load, endpoint):
    arguments = {
        "Budget": "max_cost = 1",
        "Logging": "",
        "Memory": "single_user = true, auto_save = false",
        "Policy": "note = n",
        "RateLimit": "tokens = 999",
        "Skills": f'skill_sources = ["{EXAMPLES.as_posix()}/skills"]',
        "Summarization": "",
        "ToolSelector": "always_include = [lookup, erase, flaky, load_skill, read_skill_resource, "
        "search_memory, save_memory, forget_memory]",
    }
    network = await desk(load, *(entry(f"{name}Middleware", args) for name, args in arguments.items()))
    endpoint.script = [Reply("Looking.", [Call("lookup")]), "done"]
    tokens, _ = await streamed(network)
    assert "".join(tokens) == "Looking.\n\ndone"  # Held back, only the answer would be sent.


async def test_a_misspelt_class_gets_a_suggestion(load):
    with pytest.raises(ConfigError, match="did you mean 'BudgetMiddleware'"):
        await desk(load, entry("BugdetMiddleware"))


def test_one_class_does_not_import_the_libraries_of_another():
    code = "import sys; from neuro_net.middleware import PolicyMiddleware; assert 'limits' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
