"""Turns a fuzzer's bytes into plain data that is nearly right."""

from copy import deepcopy

SCALARS = [
    *(None, True, False, 0, -1, 1, 1.5, 1e308, 10**400, "", " ", "\0", "x" * 300, "9" * 5000, "²", "é", "5s"),
    *(
        "/",
        "/a",
        "a.b",
        "http://[",
        "{{",
        "{{ input }}",
        "{% for a in b %}",
        "{x}",
        "(",
        "list[",
        "#/$defs/a",
    ),
]


def damaged(samples, data, keys=()):
    """The first byte picks a sample. Each further five pick a place in it, and an edit."""
    holder = [deepcopy(samples[data[0] % len(samples)] if data else samples[0])]
    parts = [(key, inner[key]) for inner, key in _places(samples)]
    keys = list(dict.fromkeys([*keys, *(key for key, _ in parts if isinstance(key, str))]))
    values = [*SCALARS, [], {}, [[]], [{}], [None], *(value for _, value in parts)]
    for start in range(1, min(len(data) - 4, 60), 5):
        place, edit, key, high, low = data[start : start + 5]
        places = list(_places(holder))
        owner, at = places[place % len(places)]
        key, value = keys[key % len(keys)], deepcopy(values[(high * 256 + low) % len(values)])
        match edit % 6, owner[at]:
            case 0, _ if owner is not holder:
                del owner[at]
            case 1, old:
                owner[at] = [old]
            case 2, old:
                owner[at] = {key: old}
            case 3 | 4, dict(old):
                old[key] = value
            case 3, list(old):
                old.append(value)
            case _:
                owner[at] = value
    return holder[0]


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
