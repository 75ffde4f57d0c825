"""Lifts a JSON object out of an answer, for `structure_formats = json`."""

from neuro_net import jsonish
from neuro_net.events import Json

# Repair is slow Python, and runs on the event loop.
MAX_REPAIRED = 20_000

_FENCES = (("```json", "```"), ("```", "```"), ("`{", "}`"), ("{", "}"))


def split_structure(answer: str) -> tuple[str, Json | None]:
    """Return the text without its object, and the object; or the text unchanged, and None."""
    for opener, closer in _FENCES:
        start, end = answer.find(opener), answer.rfind(closer)
        if start < 0 or end < start + len(opener):
            continue
        nearest = answer.find(closer, start + len(opener))
        for stop in dict.fromkeys((nearest, end) if closer == "```" else (end,)):
            block = answer[start : stop + len(closer)]
            if (structure := _parse(block.removeprefix("```json").strip("`").strip())) is not None:
                return (answer[:start] + answer[stop + len(closer) :]).strip(), structure
    return answer, None


def _parse(text: str) -> Json | None:
    if not (text.startswith("{") and text.endswith("}")):
        return None
    try:
        value = jsonish.loads(text)
    except ValueError:
        if ":" not in text or len(text) > MAX_REPAIRED:  # Without a colon it is prose, such as {name}.
            return None
        import json_repair  # Late: most answers need no repair.

        try:
            value = json_repair.loads(text) or None
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) else None
