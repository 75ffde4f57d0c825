import json
from pathlib import Path

import pytest

from neuro_net import ConfigError
from neuro_net.registries import middleware_examples
from neuro_net.testing import Call

SKILLS = Path(middleware_examples.__file__).parent / "skills"
TEA = "---\nname: tea\ndescription: Brews {tea}.\n---\nSteep {leaves} for ${minutes}.\n"


def desk(*sources):
    return f"""
    llm_config {{ model_name = gpt-4o }}
    agents = [{{ name = desk, description = d, instructions = "Be brief."
      middleware = [{{ class = neuro_net.middleware.SkillsMiddleware
                       args {{ skill_sources = {json.dumps(sources)} }} }}] }}]
    """


async def results(network, endpoint, *calls):
    endpoint.script = [list(calls), "done"]
    await network.chat("hello")
    return endpoint.requests[-1].results


async def test_only_names_and_descriptions_are_in_the_prompt(load, endpoint):
    network = await load(desk(str(SKILLS), "mine/tea"), {"mine/tea/SKILL.md": TEA})
    tea, scaling, weights = await results(
        network,
        endpoint,
        Call("load_skill", {"name": "tea"}),
        Call("load_skill", {"name": "recipe-scaling"}),
        Call("read_skill_resource", {"name": "recipe-scaling", "path": "references\\weights.md"}),
    )
    for request in endpoint.requests:
        assert request.system.startswith("Be brief.")
        assert request.system.count("- tea: Brews {tea}.") == 1
        assert "- complaint-reply: Writes" in request.system
        assert "Steep" not in request.system
    assert tea == "Steep {leaves} for ${minutes}."
    assert scaling.startswith("1. Convert")
    assert scaling.endswith("\n- references/weights.md")
    assert "| Flour | 125 |" in weights


async def test_no_tool_leaves_the_folder(load, endpoint, project):
    files = {"s/tea/SKILL.md": TEA, "s/tea/.env": "SECRET", "s/tea-2/x.md": "SECRET", "secret.txt": "SECRET"}
    project.write(files)
    (project.root / "s/tea/link.txt").symlink_to(project.root / "secret.txt")
    (project.root / "s/tea/up").symlink_to(project.root)
    (project.root / "s/tea/loop").symlink_to("loop")
    paths = ["../../secret.txt", "..\\..\\secret.txt", str(project.root / "secret.txt"), "link.txt", ".env"]
    paths += ["up/secret.txt", "../tea-2/x.md", "", ".", "a\0b", "loop", "x" * 5000]
    calls = [Call("read_skill_resource", {"name": "tea", "path": path}) for path in paths]
    *refusals, unknown, body = await results(
        await load(desk("s")),
        endpoint,
        *calls,
        Call("load_skill", {"name": "../tea-2"}),
        Call("load_skill", {"name": "tea"}),
    )
    assert [each[:25] for each in refusals] == ["The skill tea has no file"] * len(paths)
    assert unknown.startswith("Invalid arguments")
    assert body == "Steep {leaves} for ${minutes}."


async def test_a_file_that_a_model_cannot_read_is_refused(load, endpoint, project):
    project.write({"tea/SKILL.md": TEA, "tea/big.txt": "x" * 300_000})
    (project.root / "tea/logo.png").write_bytes(b"\x89PNG\xff")
    calls = [Call("read_skill_resource", {"name": "tea", "path": path}) for path in ("big.txt", "logo.png")]
    big, logo = await results(await load(desk("tea/SKILL.md")), endpoint, *calls)
    assert "larger than 256 KiB" in big
    assert "not UTF-8 text" in logo


@pytest.mark.parametrize("count", [200, 201])
async def test_a_list_of_files_says_when_it_is_cut(load, endpoint, count):
    files = {"tea/SKILL.md": TEA} | {
        f"tea/{at:03}.txt": "x" * 2**18 if at == count else "" for at in range(1, count + 1)
    }
    last = Call("read_skill_resource", {"name": "tea", "path": f"{count}.txt"})
    body, read = await results(
        await load(desk("tea"), files), endpoint, Call("load_skill", {"name": "tea"}), last
    )
    assert (body.count("\n- "), "Only the first 200" in body, len(read)) == (200, count > 200, 2**18)


async def test_a_skill_saved_on_windows(load, endpoint, project):
    project.write({"tea/SKILL.md": ""})
    text = "\ufeff\n--- \nname: tea\nlicense: MIT\ndescription: >\n  Brews\n  thé.\n---\nSteep.\n"
    (project.root / "tea/SKILL.md").write_bytes(text.replace("\n", "\r\n").encode())
    assert await results(await load(desk("tea")), endpoint, Call("load_skill", {"name": "tea"})) == ["Steep."]
    assert endpoint.requests[0].system.endswith("- tea: Brews thé.")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "there is no folder 's'"),
        ({"s/a/notes.md": ""}, "neither 's' nor a folder in it holds a SKILL.md"),
        ({"s/a/skill.md": TEA}, "skill.md must be called SKILL.md"),
        ({"s/SKILL.md": "Steep."}, "SKILL.md:1: it must begin with"),
        ({"s/SKILL.md": "---\nname: tea\n---\n"}, "SKILL.md:1: it needs a `description`"),
        ({"s/SKILL.md": "---\nname: tea\ndescription: [a]\n---\n"}, "SKILL.md:3: it needs a `description`"),
        ({"s/SKILL.md": "---\nname: tea\ndescription: Use when: thirsty\n---\n"}, "SKILL.md:3: .* quote"),
        ({"s/SKILL.md": TEA.replace("name: tea", "name: Green Tea")}, "SKILL.md:2: a name is lowercase"),
        ({"s/a/SKILL.md": TEA, "s/b/SKILL.md": TEA}, "both hold a skill 'tea'"),
    ],
)
async def test_a_bad_skill_is_a_load_error(load, files, message):
    with pytest.raises(ConfigError, match=rf"main.hocon:5: .*{message}"):
        await load(desk("s"), files)
