"""Takes secrets out of text that was made from an exception."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
MAX_TEXT = 4000
_SHORT = 4
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/]{1,512}(?=@)")


def mask(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, as written or as escaped, and each password in a URL. Long text is cut short."""
    text, hidden = text[: 16 * MAX_TEXT], bytearray(MAX_TEXT)
    for secret in set(secrets):
        for start, end in _places(secret, text):
            hidden[start:end] = b"\1" * len(hidden[start:end])
    for match in _URL_PASSWORD.finditer(text):
        hidden[match.end(1) : match.end()] = b"\1" * len(hidden[match.end(1) : match.end()])
    runs = re.finditer(rb"(\x01+)|\x00+", hidden[: len(text)])
    shown = "".join(MASK if run[1] else text[run.start() : run.end()] for run in runs)
    # A log file in UTF-8 would lose the whole line to half a surrogate pair.
    return shown.encode(errors="replace").decode() + "…" * (len(text) > MAX_TEXT)


def strings_in(data: Any) -> Iterator[str]:
    """Every string value in nested data, and every number long enough to be an id or a PIN."""
    pending, seen = [data], set()
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, int) and not isinstance(value, bool) and 1000 <= abs(value) < 10**100:
            yield str(value)
        elif isinstance(value, dict | list | tuple | set) and id(value) not in seen:
            seen.add(id(value))
            pending.extend(value.values() if isinstance(value, dict) else value)


def _places(secret: str, text: str) -> Iterator[tuple[int, int]]:
    secret = secret.strip()[: 8 * MAX_TEXT]
    forms = {secret}
    if not (secret.isascii() and secret.isalnum()):
        raw = secret.encode(errors="replace")
        forms |= {repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(raw), quote(raw, ""), quote_plus(raw)}
    for form in forms:
        if form and form in text:
            # A short value, such as a language code, would otherwise be cut out of ordinary words.
            pattern = re.escape(form) if len(form) >= _SHORT else rf"(?<!\w){re.escape(form)}(?!\w)"
            yield from (match.span() for match in re.finditer(pattern, text))
