import json
import re
from concurrent.futures import ThreadPoolExecutor

import pyparsing
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyhocon import ConfigFactory

from neuro_net.config.documents import read_document
from neuro_net.config.limits import MAX_DEPTH, MAX_FILE_BYTES
from neuro_net.errors import ConfigError


@pytest.fixture
def read(project):
    def read(text, suffix=".hocon", files=None, **options):
        project.write(files or {})
        path = project.registries / f"main{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_document(path, project.root, **options)

    return read


def refusal(read, *arguments, **options):
    with pytest.raises(ConfigError) as caught:
        read(*arguments, **options)
    (problem,) = caught.value.problems
    return problem


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r'a = "caf\u00e9 \/ \ud83d\ude00"', "café / 😀"),
        (r'a = """caf\u00e9"""', r"caf\u00e9"),
        (r'a = "\\u00e9"', r"\u00e9"),
        (r'a = "\b\d+\b C:\users"', r"\b\d+\b C:\users"),
        ('a = "x\ty"', "x\ty"),
        ('a = """x\r\n\ty"""\r\n', "x\n\ty"),
        ('a = """say "hi""""', 'say "hi"'),
        ("a = [3 days, 10 m, 5s, 3d-model]", ["3 days", "10 m", "5s", "3d-model"]),
        ("a = [007, 7, 0.70, -1e3, 12e4567]", ["007", 7, 0.7, -1000.0, "12e4567"]),
        ("v = 1.10\na = version ${v}", "version 1.10"),
        ("a = [at 12:30, see http://h, llama3:8b]", ["at 12:30", "see http://h", "llama3:8b"]),
        ("h = x\na = ${h}:80", "x:80"),
        ("a { included = 1 // why\n, b = include_me }", {"included": 1, "b": "include_me"}),
        ("a = True story", "True story"),
        ("a = [True, FALSE, null, null-island]", [True, False, None, "null-island"]),
        ('a = ["", 1]', ["", 1]),
        ('a = ["a", ${?UNSET}]', ["a"]),
        ("a = 1\na = ${?UNSET}\na = ${?UNSET}", 1),
        ("x = null\na = ${x}", None),
        ("a = [1]\na += 2", [1, 2]),
        ('a = [1]\na += "y"', [1, "y"]),
        ('a = x\nb = z\na += "y" ${b}', "x y z"),
        ("a { b = [1], b += 2 }", {"b": [1, 2]}),
        ("a += 1", [1]),
        ("\ufeffa = 1", 1),
        ("a { 名前 = 値 }", {"名前": "値"}),
        ("a = [why?, kim@example.org, http://h/p]  // why", ["why?", "kim@example.org", "http://h/p"]),
        ('a { "b.c" = 1, d."e.f" = 2 }', {"b.c": 1, "d": {"e.f": 2}}),
        ("a = ${SET}", "false"),
        ("a = ${b}\na = 1", 1),
        ("a { x = 1, y = ${a.x} }", {"x": 1, "y": 1}),
        ("b { l = [1], l = ${b.l} [2] }\na = ${b} { l += 3 }", {"l": [1, 2, 3]}),
        ("a { x { y = 1 } }\nb = ${a} { x.y = 2 }", {"x": {"y": 1}}),
        ("a.middleware = [1]\na.middleware = null\na.middleware = [2]", {"middleware": [2]}),
        ("a.middleware = [1]\na.middleware = [2] ${a.middleware}", {"middleware": [2, 1]}),
    ],
)
def test_hocon_is_read_rightly(read, monkeypatch, text, value):
    monkeypatch.setenv("SET", "false")
    assert repr(read(text).data["a"]) == repr(value)


def test_a_number_that_loses_a_digit_is_pointed_out(read):
    (warning,) = read("a = 0.70\nb = 1.10").warnings
    assert (warning.line, warning.warning) == (2, True)
    assert "quote it" in warning.message


SAMPLE = '''\
# A comment
{
  prefix: "Be kind.", call { type = object, required = [inquiry] }
  "tools": [
    {
      "name": "desk",  // another
      instructions = ${prefix} """
Two lines.
""" ${prefix}
      function = ${call}{ "description": "x\\ny" }
      llm_config.temperature: 0.5,
    },

    { name: clerk, on: True, tools: [] },
  ]
}
'''


def test_ordinary_files_mean_what_they_do_in_pyhocon(read):
    assert read(SAMPLE).data == ConfigFactory.parse_string(SAMPLE).as_plain_ordered_dict()


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('{\n"a":"x" "b":"y"}', 2, "comma is missing"),
        ('{\na: "x" b: "y"}', 2, "comma is missing"),
        ("\n{name: desk middleware: guard}", 2, "comma is missing before 'middleware:'"),
        ("\n{a = 1 b:2}", 2, "comma is missing before 'b:'"),
        ('\n{a: x b.c : "y"}', 2, "comma is missing before 'b.c:'"),
        ("x = 1\na { b: ${x} c: y }", 2, "comma is missing before 'c:'"),
        ("a:\nb: 2", 1, "'a' has no value"),
        ("a = [1]\na += [2]", 2, "ambiguous"),
        ("a = 1\na += 2", 2, "+= adds to a list"),
        ("tools = [\n{ name = a }\n{ name = b } }\n]", 3, "unexpected '}' while the '[' on line 1"),
        ('tools = [\n{ "name": "b" },\n"instructions": "x" }\n]', 3, "brace is misplaced"),
        ("a = 1\n}\nb = 2", 2, "unexpected '}'"),
        ("{ a = 1 }\n}", 2, "unexpected '}'"),
        ("a = 1\nb {\nc = 2\n", 2, "never closed"),
        ('a = 1\nb = "x\nc = 2', 2, "quote is not closed"),
        ('\na = "\\ud800"', 2, "surrogate"),
        ("prefix = 1\na = ${prefx}", 2, "did you mean 'prefix'"),
        ("a = ${b}\nb = ${a}", 2, "depends on itself"),
        ("\na { b = ${a} }", 2, "contains itself"),
        ("\na = [1] x", 2, "cannot be joined"),
        ("middleware = [a]\nmiddleware = [b]", 2, "drops the middleware"),
        ("b { middleware = [a] }\nc = ${b} { middleware = [] }", 2, "drops the middleware"),
        ('\ninclude "http://127.0.0.1:1/a.hocon"', 2, "only files"),
        ('\ninclude required(url("http://127.0.0.1:1/a.hocon"))', 2, "only files"),
        ('\ninclude package("json:tool.py")', 2, "only files"),
        ('\ninclude "main.hocon"', 2, "cycle"),
        ("\na = " + "{ a = " * 50 + "1" + "}" * 50, 2, "nests deeper"),
        ("\na = " + "[" * 5000, 2, "nests deeper"),
        (b"a = 1\nb = caf\xe9", 2, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_hocon_is_refused_with_its_line(read, text, line, words):
    problem = refusal(read, text)
    assert (problem.file.name, problem.line) == ("main.hocon", line)
    assert words in problem.message


def test_the_deepest_allowed_nesting_is_read(read):
    assert read("a = { " * (MAX_DEPTH - 1) + "}" * (MAX_DEPTH - 1)).data


@pytest.mark.parametrize(
    ("suffix", "first", "step"),
    [
        (".hocon", "a0 = text", "a{n} = ${{a{m}}}${{a{m}}}"),
        (".hocon", "a0 = [1]", "a{n} = ${{a{m}}} ${{a{m}}}"),
        (".hocon", "a0 = 1", "a{n} = [" + "${{a{m}}}," * 9 + "]"),
        (".yaml", "a0: &a0 x", "a{n}: &a{n} [" + "*a{m}," * 9 + "]"),
    ],
)
def test_expansion_is_bounded(read, monkeypatch, suffix, first, step):
    monkeypatch.setattr("neuro_net.config.limits.MAX_VALUES", 10_000)
    text = "\n".join([first, *(step.format(n=m + 1, m=m) for m in range(60))])
    assert "expands to more than" in refusal(read, text, suffix).message


def numbered(line, count):
    return "".join(line % number for number in range(count))


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".hocon", "a = [" + "1," * 98 + "]"),
        (".hocon", "a = [\n" + "# one, two\n{ b = http://x/y }\n" * 49 + "]"),
        (".hocon", numbered('k%d.b.c = "[,]"\n', 33)),
        (".hocon", "a = [" + "[[]]," * 49 + "]"),
        (".hocon", 'a = """{,\n"""\n' + numbered("k%d { b: ${a} }\n", 49)),
        (".json", '{"a": [' + '{"b":\n1},' * 49 + "]}"),
        (".yaml", "a:\n" + "- b: 1\n" * 49),
        (".yaml", "a: [" + "[x]," * 49 + "]"),
    ],
    ids=lambda value: value[:20],
)
def test_values_are_counted_exactly_before_a_file_is_parsed(read, monkeypatch, suffix, text):
    def limit(count):
        for module in ("limits", "hocon", "yaml_syntax"):
            monkeypatch.setattr(f"neuro_net.config.{module}.MAX_VALUES", count)

    limit(100)
    assert read(text, suffix).data
    limit(99)
    assert "more than 99 values" in refusal(read, text + "\n] a slip for the parser", suffix).message


def test_size_and_chains_are_bounded(read):
    assert "larger than" in refusal(read, "#" * (MAX_FILE_BYTES + 1)).message
    assert "250,000 values" in refusal(read, "a = [" + "1," * 300_000 + "]").message
    chain = "\n".join(f"a{n} = ${{a{n + 1}}}" for n in range(1000))
    assert "too many substitutions" in refusal(read, chain).message


def test_an_include_is_the_same_from_any_file_and_directory(project, monkeypatch):
    project.write(
        {
            "nets/a.hocon": 'include "../common/m.hocon"\ninclude "config/r.hocon"',
            "common/m.hocon": "m = 1",
            "config/r.hocon": "r = ${m}",
            "outer.hocon": 'include "nets/a.hocon"',
        }
    )
    for directory in ("nets", "common"):
        monkeypatch.chdir(project.root / directory)
        for name in ("nets/a.hocon", "outer.hocon"):
            assert read_document(project.root / name, project.root).data == {"m": 1, "r": 1}


def test_a_missing_include_names_the_paths_tried(read, project):
    tried = {project.registries / "x.hocon", project.root / "x.hocon"}
    with pytest.raises(ConfigError) as caught:
        read('\ninclude "x.hocon"')
    assert all(str(path) in str(caught.value) for path in tried)
    assert tried < caught.value.files
    assert read('\ninclude "x.hocon"', optional_includes=True).warnings[0].line == 2
    assert refusal(read, 'include required("x.hocon")', optional_includes=True).line == 1


def test_includes_take_patterns_lists_and_other_formats(read):
    files = {"p/1.yaml": "a: 1\nb: 1", "p/2.json": '{"b": 2}', "list.hocon": "[1, 2]"}
    assert read('include "p/*"\nc = [include "list.hocon", 3]', files=files).data == {
        "a": 1,
        "b": 2,
        "c": [1, 2, 3],
    }


def test_included_middleware_cannot_be_lost(read):
    files = {"guards.hocon": "middleware = [a]"}
    assert read('include "guards.hocon"\ninclude "guards.hocon"\nmiddleware += b', files=files).data == {
        "middleware": ["a", "b"]
    }
    assert "guards.hocon:1" in refusal(read, 'include "guards.hocon"\nmiddleware = [b]').message


def test_an_edited_include_is_read_again(read):
    for value in (1, 2):
        assert read('include "i.hocon"', files={"i.hocon": f"a = {value}"}).data == {"a": value}


def test_sources_follow_includes_and_substitutions(read):
    source = read('include "i.hocon"\nb = ${a} {\n  y = 2\n}', files={"i.hocon": "a {\n\n  x = 1\n}"}).source
    places = [source.at("b", key).problem("") for key in ("x", "y", "absent")]
    assert [(each.file.name, each.line) for each in places] == [
        ("i.hocon", 3),
        ("main.hocon", 3),
        ("main.hocon", 2),
    ]


def test_threads_do_not_disturb_each_other_or_pyparsing(project):
    before = pyparsing.ParserElement.DEFAULT_WHITE_CHARS
    project.write({f"{n}.hocon": f"n = {n}\n" + "a { b = [1, x] }\n" * 20 + "}" * (n % 2) for n in range(80)})

    def read(n):
        try:
            return read_document(project.root / f"{n}.hocon", project.root).data["n"]
        except ConfigError as error:
            return -error.problems[0].line

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, range(80))) == [-22 if n % 2 else n for n in range(80)]
    assert before == pyparsing.ParserElement.DEFAULT_WHITE_CHARS


@pytest.mark.parametrize(
    ("suffix", "text", "words"),
    [
        (".json", '{"middleware": [1],\n"middleware": [2]}', "already set on line 1"),
        (".yaml", "middleware: [1]\nmiddleware: [2]", "already set on line 1"),
        (".yaml", "a:\n  b:\xa0c", "special space"),
        (".yaml", "a:\n  -\xa0b", "special space"),
        (".yaml", "a: 1\nb: {requires_human_approval:true}", "a space is missing"),
        (".json", '{"a":\n\xa01}', "special space"),
        (".yaml", "a: 1\n\tb: 2", "indent with spaces"),
        (".yaml", "a: 1\nb: !!python/name:os.getcwd", "tag"),
        (".yaml", "a: 1\nb: &b [*b]", "anchor"),
        (".yaml", "a: 1\n---\nb: 2", "one YAML document"),
        (".yaml", "a: 1\nb: \x07", "special characters"),
        (".yaml", "a: 1\nb: " + "[" * 100, "nests deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_json_and_yaml_are_refused_with_a_line(read, suffix, text, words):
    problem = refusal(read, text, suffix)
    assert problem.line == 2
    assert words in problem.message


@pytest.mark.parametrize("suffix", [".hocon", ".json", ".yaml"])
def test_a_markdown_fence_is_named(read, suffix):
    assert "Markdown fence" in refusal(read, '```json\n{"a": 1}\n```', suffix).message


def test_yaml_guesses_no_types(read):
    text = "base: &base {a: no, b: 12:30, c: 1}\nown:\n  <<: *base\n  c: 2027-01-02\n  d: ${x}\n  e:"
    assert read(text, ".yml").data["own"] == {
        "a": "no",
        "b": "12:30",
        "c": "2027-01-02",
        "d": "${x}",
        "e": None,
    }


seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
texts = st.text(st.characters(codec="utf-8", exclude_characters="\b\f"), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


@seeded
@given(value=values, indent=st.sampled_from([None, 2]), escaped=st.booleans())
def test_any_json_reads_back_the_same(read, value, indent, escaped):
    text = json.dumps({"a": value}, indent=indent, ensure_ascii=escaped)
    assert repr(read(text).data) == repr(read(text, ".json").data) == repr({"a": value})


def test_json_has_all_its_escapes(read):
    assert read(r'{"a": "\b\f"}', ".json").data == {"a": "\b\f"}


@settings(seeded, max_examples=300)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, len(SAMPLE)), st.sampled_from(["", *'{}[]"$,:=\\#\n.&*', "${"])), max_size=3
    ),
    suffix=st.sampled_from([".hocon", ".yaml"]),
)
def test_a_damaged_file_is_read_or_refused_with_a_line(read, edits, suffix):
    text = SAMPLE if suffix == ".hocon" else yaml.safe_dump(read(SAMPLE).data)
    for at, new in edits:
        text = text[:at] + new + text[at + 1 :]
    try:
        outcome = str(read(text, suffix).source.problem("read"))
    except ConfigError as error:
        outcome = str(error)
    assert re.match(rf".*main\{suffix}:[1-9]\d*: ", outcome)
