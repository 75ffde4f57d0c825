import os
import sys

import pytest

from neuro_net import ConfigError, Network
from neuro_net.testing import Call


def tool(says, name="Tool"):
    return f"""
        from neuro_net import CodedTool

        class {name}(CodedTool):
            def invoke(self, args, sly_data):
                return {says!r}
    """


@pytest.fixture
def call(project, endpoint):
    """Returns what the tool with that `class` says in the network `shop/front-desk`."""

    async def call(path, files, **settings):
        hocon = f"""tools = [
            {{ name = desk, description = D, instructions = I, tools = [it] }}
            {{ name = it, description = D, class = "{path}" }}
        ]"""
        project.write({"registries/shop/front-desk.hocon": hocon, **files})
        endpoint.script = [Call("it", {}), "Done."]
        async with Network.load(project.registries, **settings) as network:
            await network.chat("Go.")
        return endpoint.requests[-1].results[0]

    return call


ORDER = [
    "orders.py",
    "one/shop/front-desk/orders.py",
    "one/shop/orders.py",
    "one/orders.py",
    "two/shop/orders.py",
]


@pytest.mark.parametrize("first", range(len(ORDER)))
async def test_the_search_order(call, first):
    os.environ["AGENT_TOOL_PATH"] = os.pathsep.join(["one", "two"])

    assert await call("orders.Tool", {name: tool(name) for name in ORDER[first:]}) == ORDER[first]


@pytest.mark.parametrize("root", ["lib.kit", "lib/kit", "./lib/kit/", "{project}/lib/kit", " lib.kit :"])
async def test_a_root_is_a_package_or_a_folder(call, project, root):
    assert (
        await call(
            "orders.Tool", {"lib/kit/orders.py": tool("found")}, tool_path=root.format(project=project.root)
        )
        == "found"
    )
    assert "lib.kit.orders" in sys.modules


async def test_folders_of_one_name_outside_the_project(call, project):
    files = {
        "coded_tools/__init__.py": "",
        "../a/coded_tools/other.py": "",
        "../b/coded_tools/__init__.py": "SAYS = 'from b'",
        "../b/coded_tools/orders.py": "from . import SAYS\nfrom neuro_net import tool\n"
        "@tool\ndef ask():\n    return SAYS",
    }
    roots = os.pathsep.join(str(project.root.parent / each / "coded_tools") for each in "ab")

    assert await call("orders.ask", files, tool_path=roots) == "from b"


@pytest.mark.parametrize("path", ["calendar.Tool", "calendar.Calendar", "openai.OpenAI"])
async def test_a_module_may_share_its_name_with_a_library(call, path):
    module, name = path.split(".")

    assert await call(path, {f"coded_tools/{module}.py": tool("ours", name)}) == "ours"


async def test_tool_path_only(call):
    os.environ["AGENT_TOOL_PATH_ONLY"] = "true"
    files = {
        "orders.py": tool("outside"),
        "stray.py": "raise SystemExit",
        "coded_tools/orders.py": tool("inside"),
    }

    assert await call("orders.Tool", files) == "inside"
    assert await call("coded_tools.orders.Tool", files) == "inside"
    with pytest.raises(ConfigError, match=r"stray\.Tool.*--tool-path-only"):
        await call("stray.Tool", files)


async def test_a_broken_module_is_not_passed_over(call):
    files = {"coded_tools/shop/orders.py": "import absent_library", "coded_tools/orders.py": tool("other")}

    with pytest.raises(ConfigError, match=r"No module named 'absent_library' \(at .*shop/orders\.py:1\)"):
        await call("orders.Tool", files)


async def test_not_found_lists_what_was_tried(call):
    with pytest.raises(ConfigError) as raised:
        await call("orders.Tool", {})

    assert str(raised.value).endswith(
        "there is no module 'orders' (tried orders.Tool, coded_tools.shop.front-desk.orders.Tool, "
        "coded_tools.shop.orders.Tool, coded_tools.orders.Tool)"
    )


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("calendar.Tol", r"'coded_tools\.calendar' has no 'Tol'; did you mean 'Tool'"),
        ("calendar.Calendar", r"'coded_tools\.calendar' has no 'Calendar'"),
        ("pathlib.Path", "is not a CodedTool subclass"),
    ],
)
async def test_a_wrong_name(call, path, message):
    with pytest.raises(ConfigError, match=message):
        await call(path, {"coded_tools/calendar.py": tool("ours")})
