import pytest

from neuro_net.runtime.tools.base import BadArguments, checker

SIZE = {"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"type": "integer"}},
        {"patternProperties": {"^s": {"type": "integer"}}},
        {"$ref": "#/$defs/size", "$defs": {"size": SIZE}},
        {"anyOf": [SIZE]},
        {"allOf": [SIZE]},
    ],
)
def test_an_argument_need_not_be_declared_in_properties(schema):
    check = checker({"type": "object", **schema})
    assert check({"size": 3}) == {"size": 3}
    with pytest.raises(BadArguments):
        check({"size": "large"})


@pytest.mark.parametrize("more", [{}, {"additionalProperties": False}])
def test_an_undeclared_argument_is_dropped(more):
    assert checker(SIZE | more)({"size": 3, "path": "x"}) == {"size": 3}
