import json
import os
import random
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuro_net.middleware.knowledge.readers import Reader
from neuro_net.middleware.retrieval import Index, Language, Passage
from neuro_net.middleware.retrieval.vectors import Vectors, packed
from neuro_net.registries import middleware_examples
from neuro_net.testing import Call

HANDBOOK = Path(middleware_examples.__file__).parent / "handbook"
TEXTS = [
    "We refunded the kettles.",
    "Crème brûlée is served in Zürich.",
    "退货政策是三十天。",
    "東京の営業時間は九時からです。",
    "환불은 일주일이 걸립니다.",
    "นโยบายการคืนสินค้า",
    "The IT desk is not near the door.",
    "Order K-100 from the of\ufb01ce, a co\u00adoperative.",
    "Доставка бесплатна.",
]
MINILM = """
import numpy as np
import onnxruntime
from langchain_core.embeddings import Embeddings
from tokenizers import Tokenizer


class MiniLM(Embeddings):
    def __init__(self, weights: str, vocabulary: str):
        self.model = onnxruntime.InferenceSession(weights)
        self.tokenizer = Tokenizer.from_file(vocabulary).compile()

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        ids = np.array([[each for each in self.tokenizer.encode(text).ids if each]], np.int64)  # 0 pads.
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        return self.model.run(None, inputs)[0][0].mean(axis=0).tolist()
"""
DOWNLOAD = """
import onnxruntime, tokenizers
from huggingface_hub import hf_hub_download
for name in ("onnx/model.onnx", "tokenizer.json"):
    print(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
"""


def searcher(texts, language="english"):
    index = Index(language)
    with index.writing() as writer:
        writer.add([Passage(str(at), text) for at, text in enumerate(texts)], None)
    snapshot = index.snapshot(has_vectors=False)
    return lambda query: [int(each.source) for each in snapshot.search(query, None, 5)]


find = searcher(TEXTS)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("How do I get refunds for the KETTLE?", [0]),
        ("creme brulee", [1]),
        ("Zu\u0308rich", [1]),
        ("怎么退货", [2]),
        ("営業時間", [3]),
        ("환불", [4]),
        ("คืนสินค้า", [5]),
        ("IT", [6]),
        ("\uff2b-100", [7]),
        ("office", [7]),
        ("cooperative", [7]),
        ("ДОСТАВКА", [8]),
        ('kettle AND NOT "refund* source:1 -kettle^2 (', [0]),
        ("*", []),
        ("", []),
    ],
)
def test_keywords(query, found):
    assert find(query) == found


@pytest.mark.parametrize("language", get_args(Language))
def test_each_language_works(language):
    assert searcher(["xyz", "kiwi"], language)("kiwi") == [1]


def test_the_language_decides_the_stems():
    assert searcher(["Die Häuser", "Die Bäume"], "german")("das Haus") == [0]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters() | st.sampled_from('"*:()[]^~\\-+\ud800\0')))
def test_a_query_is_only_ever_words(noise):
    assert 0 in find(f"kettle {noise}")


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["one ", "two. ", "\n", "\n\n", "\n# ", "\n## ", "\n```\n", "---\n", "x" * 150])
    ),
    st.sampled_from(["a.md", "a.txt"]),
)
def test_passages_hold_all_the_text_at_the_lines_that_they_name(pieces, name):
    text = "".join(pieces)
    passages = Reader(100, "ascii").passages(name, text.encode())
    assert "".join("".join(each.text for each in passages).split()) == "".join(text.split())
    for each in passages:
        first, _, last = each.place.rpartition(" ")[2].partition("-")
        assert each.text in "\n".join(text.split("\n")[int(first) - 1 : int(last or first)])
        assert len(each.text) <= 100


def test_the_shortlist_finds_the_nearest_of_vectors_that_all_lie_in_one_corner():
    numbers = np.random.default_rng(1)
    rows = numbers.normal(5, 1, (10_000, 100))
    vectors = Vectors([packed(row) for row in rows])
    for at in random.Random(1).sample(range(len(rows)), 20):
        assert vectors.nearest(rows[at] + numbers.normal(0, 0.7, 100), 1) == [at]


@pytest.fixture(scope="module")
def minilm():
    """The real all-MiniLM-L6-v2, as a { class, args }. Tests reach only loopback, so a child fetches it."""
    done = subprocess.run([sys.executable, "-c", DOWNLOAD], capture_output=True, text=True, timeout=600)
    if done.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no embeddings model: {done.stderr[-300:]}")
    args = dict(zip(("weights", "vocabulary"), done.stdout.splitlines(), strict=True))
    return f"{{ class = minilm.MiniLM, args {json.dumps(args)} }}"


async def test_a_real_model_finds_what_keywords_miss(load, endpoint, minilm):
    network = await load(
        f"""
        llm_config {{ model_name = gpt-4o }}
        knowledge_bases = [{{ name = words, path = "{HANDBOOK.as_posix()}" }}
                           {{ name = hybrid, path = "{HANDBOOK.as_posix()}", embeddings {minilm} }}]
        agents = [{{ name = desk, description = d, instructions = i }}]
        """,
        {"minilm.py": MINILM},
    )

    async def best(query, base):
        endpoint.script = [Call("search_knowledge", {"query": query, "base": base}), "done"]
        await network.chat("hello")
        return [each["text"] for each in json.loads(endpoint.requests[-1].last)["passages"][:1]]

    for query, words in [("mail overseas", "Zürich"), ("defective item warranty", "repair")]:
        assert await best(query, "words") == []
        assert words in (await best(query, "hybrid"))[0]
    assert "Stand mixer" in (await best("M-900", "hybrid"))[0]


async def test_a_real_model_recalls_by_meaning(load, endpoint, minilm):
    network = await load(
        f"""
        llm_config {{ model_name = gpt-4o }}
        memory_config {{ single_user = true, auto_save = false, num_results = 1, embeddings {minilm} }}
        agents = [{{ name = desk, description = d, instructions = i }}]
        """,
        {"minilm.py": MINILM},
    )
    for fact in ("Works as a nurse.", "Owns a beagle.", "Lives in Oslo."):
        endpoint.script = [Call("save_memory", {"text": fact}), "saved"]
        await network.chat("hello")
    endpoint.script = ["done"]
    await network.chat("Which dog food should I buy?")
    note = endpoint.requests[-1].messages[1]["content"]
    assert [each["text"] for each in json.loads(note.partition("\n")[2])] == ["Owns a beagle."]


def test_the_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks.retrieval", "200"]
    table = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).splitlines()
    assert [(row.split()[3], row.split()[-2]) for row in table[-2:]] == [
        ("keyword", "100%"),
        ("hybrid", "100%"),
    ]
