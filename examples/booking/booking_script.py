"""Stands in for the model of all three networks, which it tells apart by their tools."""

import json
import re

from neuro_net.testing import Call, Request


def reply(request: Request) -> str | Call:
    if request.tools not in (["find_room"], ["charge"]):
        return desk(request)
    if request.results:
        return request.results[0]
    return Call(request.tools[0], json.loads(request.last.strip("`").removeprefix("json")))


def desk(request: Request) -> str | Call:
    if len(request.tools) < 2:
        return "A colleague is away, so I cannot book just now."
    if request.results:
        offer = re.search(r"is free: (\d+) euros", request.last)
        return Call("any_payments", {"euros": int(offer[1])}) if offer else request.last
    if not (kind := re.search("single|double|suite", request.last.lower())):
        return "I am a script, and only book rooms. Try: Book a double for 2 nights."
    nights = re.search(r"(\d{1,3}) night", request.last)
    return Call("hotel__rooms", {"kind": kind[0], "nights": int(nights[1]) if nights else 1})
