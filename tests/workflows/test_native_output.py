"""What each provider's own class would send."""

import pytest
from langchain_core.messages import HumanMessage

from neuro_net.config.notation import object_of
from neuro_net.runtime.models.formats import class_settings, reply_format

WANTED = reply_format(object_of({"n": {"type": "integer"}}))


def test_anthropic_gets_an_output_format_beside_tools():
    model = pytest.importorskip("langchain_anthropic").ChatAnthropic(model="claude-sonnet-4-6", api_key="k")
    settings = class_settings(model, "anthropic", WANTED, may_call=True)
    payload = model._get_request_payload([HumanMessage("hi")], **settings)
    assert payload["output_config"]["format"]["schema"]["required"] == ["n"]


@pytest.mark.parametrize(
    ("name", "is_native"), [("gemini-3-flash-preview", True), ("gemini-2.5-flash", False)]
)
def test_gemini_gets_a_schema_where_it_can_still_call_tools(name, is_native):
    model = pytest.importorskip("langchain_google_genai").ChatGoogleGenerativeAI(model=name, api_key="k")
    settings = class_settings(model, "gemini", WANTED, may_call=True)
    config = model._prepare_request([HumanMessage("hi")], **settings)["config"]
    assert (config.response_json_schema == WANTED["schema"]) == is_native


@pytest.mark.parametrize(
    "field", [{}, {"type": "object"}, {"type": "string", "minLength": 1}, {"type": "array", "items": {}}]
)
def test_a_schema_outside_the_strict_subset_is_not_called_strict(field):
    assert (WANTED["strict"], reply_format(object_of({"n": field}))["strict"]) == (True, False)
