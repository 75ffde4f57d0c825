import html
import random
import re
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest

from neuro_net.authoring.graph import Graph
from neuro_net.authoring.layout import lay_out
from neuro_net.authoring.svg import as_svg
from neuro_net.authoring.text import as_mermaid, as_tree
from neuro_net.descriptions import NodeInfo

SHOP = [
    NodeInfo("desk", "llm_agent", ("clerk", "end", "/stock"), ("Budget", "Audit")),
    NodeInfo("clerk", "llm_agent", ("find_order", "desk")),
    NodeInfo("find_order", "coded_tool"),
    NodeInfo("end", "llm_agent", ("clerk", "end")),
    NodeInfo("/stock", "external_agent"),
]


def test_the_tree_opens_each_agent_once():
    assert as_tree(Graph.of("shop", SHOP)).splitlines() == [
        "desk  [Budget > Audit]",
        "├── clerk",
        "│   ├── find_order (tool)",
        "│   └── desk (cycle)",
        "├── end",
        "│   ├── clerk (see above)",
        "│   └── end (cycle)",
        "└── /stock (network)",
    ]


def test_a_tool_that_leads_to_more_steps_is_not_drawn_as_an_end():
    steps = [
        NodeInfo("workflow", "workflow", ("fetch", "ask")),
        NodeInfo("fetch", "coded_tool", ("tell",)),
        NodeInfo("tell", "llm_agent"),
        NodeInfo("ask", "llm_agent", ("fetch",)),
    ]
    assert as_tree(Graph.of("shop", steps)).endswith("└── fetch (see above)")


def test_mermaid():
    lines = [line.strip() for line in as_mermaid(Graph.of("shop", SHOP)).splitlines()]
    assert lines[:4] == [
        "flowchart LR",
        'n0("desk<br/>1 · Budget<br/>2 · Audit")',
        'n1("clerk")',
        'n2(["find_order"])',
    ]
    assert {'n4[["/stock"]]', "n0 --> n1", "n1 -.-> n0"} <= set(lines)


@pytest.mark.parametrize(
    "name", ['"); click n0 href "x', "</text><script>&amp;", "`_a_` %%{x}%% #35;", "注文"]
)
def test_names_stay_text(name):
    graph = Graph.of(name, [NodeInfo(name, name, middleware=(name,))])
    texts = [each.text for each in ElementTree.fromstring(as_svg(graph)).iterfind(".//{*}text")]
    assert texts.count(name) == 3
    label = re.fullmatch(r'flowchart LR\n    n0\["([\w #;/]+)<br/>1 · \1"\]', as_mermaid(graph))[1]
    assert html.unescape(label.replace("#", "&#")) == name


def test_control_characters_never_reach_a_drawing():
    graph = Graph.of("a", [NodeInfo("a\x1b[2J\n\0", "llm_agent")])
    assert as_tree(graph).isprintable()
    assert ElementTree.fromstring(as_svg(graph)).get("width")


@pytest.mark.parametrize("seed", range(30))
def test_no_boxes_overlap_and_edges_pass_only_through_lanes(seed):
    chance = random.Random(seed)
    names = [f"n{index}" for index in range(25)]
    nodes = [NodeInfo(name, "llm_agent", tuple(chance.sample(names, chance.randint(1, 3)))) for name in names]
    layout = lay_out(Graph.of("any", nodes), lambda _: (chance.randint(60, 200), chance.randint(30, 90)))
    boxes = {*layout.boxes.values(), *(box for route in layout.routes.values() for box in route)}
    for one, other in combinations(boxes, 2):
        assert one.x != other.x or abs(one.y - other.y) > (one.height + other.height) / 2
    for route in layout.routes.values():
        assert all(right.column == left.column + 1 and right.x > left.x for left, right in pairwise(route))


def test_a_long_chain_is_drawn():
    graph = Graph.of("chain", [NodeInfo(f"n{at}", "llm_agent", (f"n{at + 1}",)) for at in range(2000)])
    assert as_svg(graph).count('class="node') == len(as_tree(graph).splitlines()) == 2001
