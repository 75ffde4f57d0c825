import re
from pathlib import Path

import jsonschema_rs
import pytest

from neuro_net.authoring.reference import key_reference
from neuro_net.authoring.schema import network_schema
from neuro_net.config.checker import Checker
from neuro_net.config.documents import read_document
from neuro_net.config.network import NODE_LISTS, parse_network

ROOT = Path(__file__).parents[2]
SCHEMA = network_schema()
VALIDATOR = jsonschema_rs.validator_for(SCHEMA)


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    """The bundled networks, the template's and those in the docs."""
    files = dict.fromkeys(
        [*ROOT.glob("registries/**/*.hocon"), *ROOT.glob("neuro_net/**/registries/*.hocon")], ROOT
    )
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        root = tmp_path_factory.mktemp(page.stem)
        for title, text in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', page.read_text("utf-8"), re.DOTALL):
            (root / title).parent.mkdir(parents=True, exist_ok=True)
            (root / title).write_text(text, "utf-8")
        files |= dict.fromkeys(root.glob("registries/**/*.hocon"), root)
    documents = {file: read_document(file, root).data for file, root in files.items()}
    return {file: data for file, data in documents.items() if data.keys() & NODE_LISTS}


def test_it_is_a_json_schema():
    jsonschema_rs.meta.validate(SCHEMA)


def test_it_accepts_every_example(networks):
    assert len(networks) > 10
    assert not {file: errors for file, data in networks.items() if (errors := [*VALIDATOR.iter_errors(data)])}


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ({"middleware": [{"class": "a.B", "args": {"any": 1}, "shared": "true", "streams": None}]}, True),
        ({"middleware": [{"class": "a.B", "arg": {}}]}, False),
        ({"middleware": [{"clas": "a.B"}]}, False),
        ({"middleware": ["a.B"]}, False),
        ({"hitl_config": {"require_human_approval": True}}, False),
        ({"allow": {"to_upstream": {"sly_data": ["a"]}, "sly_data": {"a": "b"}}}, True),
        ({"allow": {"upstream": {}}}, False),
        ({"max_execution_seconds": "5m", "max_steps": "12", "error_fragments": "Oops"}, True),
        ({"max_steps": "many"}, False),
        ({"max_steps": 0}, False),
        ({"error_formatter": "xml"}, False),
    ],
)
def test_it_agrees_with_the_loader(keys, valid):
    data = {"agents": [{"name": "desk", "instructions": "Help.", **keys}]}
    assert VALIDATOR.is_valid(data) == (not parse_network("desk", data).problems) == valid


def test_it_has_every_key_that_the_loader_reads_in_a_block(networks, monkeypatch):
    """On a failure, add the key to authoring/written.py."""
    read, block = set(), Checker.block

    def noting(self, value, source, what, known, **options):
        read.add(frozenset(known))
        return block(self, value, source, what, known, **options)

    monkeypatch.setattr(Checker, "block", noting)
    for data in networks.values():
        parse_network("any", data)
    blocks = [set(each["properties"]) for each in SCHEMA["$defs"].values()]
    for known in read:
        assert known in blocks or not [
            each for each in blocks if each < known and len(known - each) < len(each)
        ]


def test_the_key_reference_is_current():
    current = (ROOT / "docs/keys.md").read_text("utf-8") == key_reference(SCHEMA) + "\n"
    assert current, "run: neuro-net schema --format markdown > docs/keys.md"
