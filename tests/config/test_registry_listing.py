import os
import subprocess
import sys
from pathlib import Path

import pytest

import neuro_net.registries
from neuro_net.config.registry import Registry, Schedule
from neuro_net.errors import ConfigError

NET = "agents = [{ name = a, instructions = i }]"


def read(path):
    return Registry.locate(str(path)).read()


@pytest.fixture
def manifest(project):
    def manifest(text):
        project.write(
            {"registries/manifest.hocon": text, "registries/a.hocon": NET, "registries/x/b.json": "{}"}
        )
        return read(project.registries)

    return manifest


@pytest.mark.parametrize(
    ("value", "served"),
    [
        ("true", (True, True, None)),
        ("false", None),
        ('"false"', None),
        ("{ serve = true }", (False, False, None)),
        ("{ serve = true, public = true }", (True, False, None)),
        ("{ serve = false, public = true }", None),
        ("{ serve = true, mcp = true }", (True, True, None)),
        ("{ serve = true, mcp.name = ask }", (True, True, "ask")),
        ("{ serve = true, mcp.enable = false }", (False, False, None)),
    ],
)
@pytest.mark.parametrize("key", ['"x/b.json"', "x/b.json"])
def test_manifest_values(manifest, key, value, served):
    listing = manifest(f"{key} = {value}")
    entry = listing.entries.get("x/b")
    assert listing.problems == ()
    assert (entry and (entry.public, entry.mcp, entry.mcp_name)) == served


@pytest.mark.parametrize(
    ("periodic", "schedules"),
    [
        ("false", []),
        ("true", [Schedule("* * * * *", False, "Do your thing", {}, {"user_id": "system"})]),
        ('"*/5 * * * MON"', [Schedule("*/5 * * * MON", False, "Do your thing", {}, {"user_id": "system"})]),
        (
            "{ text = go, sly_data.k = 1 }",
            [Schedule("* * * * *", False, "go", {"k": 1}, {"user_id": "system"})],
        ),
        (
            """{ interactions = [{ enable = false }
                 { cron_schedule = "0 1 * * * *", second_at_beginning = true, metadata.user_id = kim }] }""",
            [Schedule("0 1 * * * *", True, "Do your thing", {}, {"user_id": "kim"})],
        ),
    ],
)
def test_schedules(manifest, periodic, schedules):
    assert (
        list(manifest(f'"a.hocon" {{ serve = true, periodic = {periodic} }}').entries["a"].schedules)
        == schedules
    )


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('"x/b.json" { serve = true, pubic = false }', "did you mean 'public'"),
        ('"x/b.json" { serve = true, required_scopes = [a] }', "not supported"),
        ('"x/b.json" { serve = true, middleware = [] }', "no effect"),
        ('"x/b.json" { serve = true, periodic = hourly }', "cron"),
        ('"x/b.json" = 5', "true, false or an object"),
        ('"c.hocon" = true', "there is no file"),
        ('"a.json" = true', "already has this name"),
        ("c = true", "file name"),
    ],
)
def test_a_bad_entry_leaves_the_others_served(manifest, entry, words):
    listing = manifest(f'"a.hocon" = true\n{entry}')
    (problem,) = listing.problems
    assert (list(listing.entries), problem.line, problem.warning) == (["a"], 2, False)
    assert words in problem.message


def test_included_keys_are_relative_to_the_manifest(manifest, project):
    project.write({"registries/x/manifest.hocon": '"x/b.json" = true'})
    listing = manifest('include "registries/x/manifest.hocon"\ninclude "absent.hocon"')
    assert listing.entries["x/b"].path == project.registries / "x/b.json"
    assert [problem.warning for problem in listing.problems] == [True]
    assert project.registries / "absent.hocon" in listing.files


def test_later_manifests_override(manifest, project, monkeypatch):
    manifest('"a.hocon" = true, "x/b.json" = true')
    project.write({"registries/over.hocon": '"a.hocon" = false, "x/b.json" { serve = true }'})
    paths = (str(project.registries / name) for name in ("manifest.hocon", "over.hocon"))
    monkeypatch.setenv("AGENT_MANIFEST_FILE", os.pathsep.join(paths))
    registry = Registry.locate(None)
    assert [(entry.name, entry.public) for entry in registry.read().entries.values()] == [("x/b", False)]

    project.write({"registries/over.hocon": '"a.hocon" = false }'})
    listing = registry.read()
    assert (listing.entries, listing.complete) == ({}, False)


def test_a_folder_serves_networks_and_not_fragments(project):
    files = {
        "a.hocon": f'include "shared.hocon"\ninclude "kit.hocon"\n{NET}',
        "shared.hocon": "text = ${from_the_network}",
        "kit.hocon": "tools = [{ name = t, class = a.B }]",
        "unused.hocon": "text = x",
        "broken.hocon": NET + "}",
        "misspelt.hocon": "agent = []",
        "x/b.yaml": "tools: []",
        ".hidden.hocon": NET,
    }
    project.write({f"registries/{name}": text for name, text in files.items()})
    assert list(read(project.registries).entries) == ["a", "broken", "misspelt", "x/b"]
    assert Registry.locate(str(project.root)) == Registry.locate(str(project.registries))


def test_one_file_brings_the_networks_that_it_calls(project):
    calling = "agents = [{{ name = a, instructions = i, tools = [{}] }}]".format
    files = {"x/a.hocon": calling("/b, /absent"), "b.hocon": calling("/x/a"), "other.hocon": NET}
    project.write({f"registries/{name}": text for name, text in files.items()})
    registry = Registry.locate(str(project.registries / "x/a.hocon"))
    assert (registry.root, registry.folders, registry.bundled) == (project.root, (project.registries,), False)
    assert {name: entry.public for name, entry in registry.read().entries.items()} == {
        "x/a": True,
        "b": False,
    }


def test_a_lone_file_has_its_folder_as_root(project):
    project.write({"ship_manifest.hocon": NET})
    registry = Registry.locate(str(project.root / "ship_manifest.hocon"))
    assert (registry.root, list(registry.read().entries)) == (project.root, ["ship_manifest"])


def test_defaults(project, monkeypatch):
    monkeypatch.chdir(project.root)
    assert (Registry.locate(None).folders, Registry.locate(None).bundled) == ((project.registries,), False)
    project.registries.rmdir()
    assert (Registry.locate(None).root, Registry.locate(None).bundled) == (project.root, True)
    assert Registry.locate(str(Path(neuro_net.registries.__file__).resolve().parent)).bundled
    with pytest.raises(ConfigError, match="no registry at"):
        Registry.locate("registries")


def test_env_does_not_override(project, monkeypatch):
    project.write({".env": "\ufeffFIRST=file\r\nSECOND=file\r\n"})
    monkeypatch.setenv("SECOND", "shell")
    Registry.locate(str(project.registries)).load_env()
    assert (os.environ["FIRST"], os.environ["SECOND"]) == ("file", "shell")


@pytest.mark.parametrize("line", [b"GUARD: hidden", b'GUARD="hidden', b"set GUARD=hidden", b"GUARD=caf\xe9"])
def test_a_bad_line_of_env_is_refused_and_not_quoted(project, line):
    (project.root / ".env").write_bytes(b"FIRST=1\n\n" + line)
    with pytest.raises(ConfigError, match=r"\.env:3: ") as caught:
        Registry.locate(str(project.registries)).load_env()
    assert "hidden" not in str(caught.value)


def test_langchain_is_not_imported():
    code = (
        "import sys, neuro_net.config.registry; print([name for name in sys.modules if 'langchain' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
