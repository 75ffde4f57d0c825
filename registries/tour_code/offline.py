"""Stands in for a model: picks calls by keywords, and words each answer from the real results."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from neuro_net.registries.tour_code.tools import DAYS_A_YEAR, PLANETS
from neuro_net.testing import Call, Reply, Request

THINKING_SECONDS = 0.2  # Long enough to see which agent is working.

TOPICS = {
    "navigator": re.compile(r"\b(long|far|trip|travel|journey|fl[iy]|launch|leave|when|book|radio)", re.I),
    "outfitter": re.compile(
        r"\b(pack|bring|wear|weigh|heavy|gravity|hot\b|cold|warm|temperature|weather)", re.I
    ),
}
WEIGHT = re.compile(r"(?<![\d.,])(\d{1,4}(?:\.\d+|,\d{1,2})?) ?(kg|kilo|lb|pound)", re.I)
HIDDEN_CARD = re.compile(r"\[card ending \d*\]")

HELP = f"""I am a script, not a language model, so I only know about trips to {", ".join(PLANETS)}. Try:

- *How long is the trip to Mars?* The **navigator** calls a coded tool.
- *I weigh 70 kg. What should I pack for Jupiter?* The **outfitter** calls another.
- *Plan a holiday on Venus or Neptune.* Both work at once.
- *Book Saturn with my card 4111 1111 1111 1111.* **Middleware** hides the number from me."""


def script(request: Request) -> Reply:
    """All three agents share this model, so it tells them apart by the tools they offer."""
    if "plot_course" in request.tools:
        step = navigator(request)
    elif "check_conditions" in request.tools:
        step = outfitter(request)
    else:
        step = concierge(request)
    return Reply(step) if isinstance(step, str) else Reply(calls=step, delay=THINKING_SECONDS)


def concierge(request: Request) -> str | list[Call]:
    said = [str(message["content"]) for message in request.messages if message["role"] == "user"]
    question = said[-1]
    if request.results:
        return "\n\n".join([*card_note(question), *request.results])
    specialists = [name for name, words in TOPICS.items() if words.search(question)]
    planets = planets_in(question)
    if specialists and not planets and re.search(r"\bthere\b", question, re.I):
        planets = next(filter(None, map(planets_in, reversed(said))), [])
    if not planets:
        return "\n\n".join([*card_note(question), HELP])
    weight = next(filter(None, map(WEIGHT.search, reversed(said))), None)
    inquiry = " and ".join(planets) + (f", for a traveller of {weight[0]}" if weight else "")
    return [Call(name, {"inquiry": inquiry}) for name in specialists or TOPICS]


def navigator(request: Request) -> str | list[Call]:
    if not request.results:
        return [Call("plot_course", {"planet": planet}) for planet in planets_in(request.last)]
    return "**Getting there**\n\n" + bullets(request.results, describe_course)


def outfitter(request: Request) -> str | list[Call]:
    if request.results:
        return "**When you arrive**\n\n" + bullets(request.results, describe_conditions)
    traveller = {}
    if weight := WEIGHT.search(request.last):
        unit = "kg" if weight[2].lower().startswith("k") else "lb"
        traveller = {"weight": float(weight[1].replace(",", ".")), "unit": unit}
    return [Call("check_conditions", {"planet": planet, **traveller}) for planet in planets_in(request.last)]


def describe_course(course: dict[str, Any]) -> str:
    days = course["days_one_way"]
    time = f"{days} days" if days < 2 * DAYS_A_YEAR else f"{days / DAYS_A_YEAR:.1f} years"
    return (
        f"{course['planet']} is **{time}** away, "
        f"with a launch every {course['months_between_launches']} months. "
        f"A call home takes at least {course['least_radio_minutes']} minutes each way."
    )


def describe_conditions(conditions: dict[str, Any]) -> str:
    return (
        "{planet} averages **{mean_celsius} °C**, and {scales_on_earth} feels like **{scales_there}**. "
        "Pack {pack}."
    ).format_map(conditions)


def bullets(results: Iterable[str], describe: Callable[[dict[str, Any]], str]) -> str:
    return "\n".join(f"- {describe(json.loads(result))}" for result in results)


def planets_in(text: str) -> list[str]:
    return [planet for planet in PLANETS if re.search(rf"\b{planet}\b", text, re.I)]


def card_note(question: str) -> list[str]:
    if not (card := HIDDEN_CARD.search(question)):
        return []
    return [f"Tickets are not on sale yet. Your card reached me as `{card[0]}`, thanks to **CardGuard**."]
