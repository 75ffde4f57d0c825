"""Turns text into the terms that are indexed and searched for."""

import re
import unicodedata
from typing import Literal

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

Language = Literal[
    "arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hungarian", "italian",
    "norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "tamil", "turkish", "none",
]  # fmt: skip

MAX_TERMS = 64
_MAX_WORD_BYTES = 100
_NO_STOP_LIST = ("arabic", "greek", "romanian", "tamil", "turkish", "none")
# Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul, which joins its particles to its words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\U00020000-\U000323af]+"
)
_INVISIBLE = re.compile("[\u00ad\u200d\u2060\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# The library's English list was made for keywords, and lacks the words of a question.
_ASKING = "am can could did do does from had has have how i me my our s should we were what when where which"
_ASKING += " who why would you your"


def analyzer(language: Language, *, stop_words: bool = True) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(_MAX_WORD_BYTES))
    if language == "english" and not stop_words:
        builder = builder.filter(Filter.custom_stopword(_ASKING.split()))
    if language not in _NO_STOP_LIST and not stop_words:
        builder = builder.filter(Filter.stopword(language))
    if language != "none":
        builder = builder.filter(Filter.stemmer(language))
    return builder.filter(Filter.ascii_fold()).build()


def prepared(text: str) -> str:
    """One spelling of each letter. Scripts without spaces become characters and pairs of them."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", _SURROGATE.sub(" ", text)))
    return _UNSPACED.sub(_pairs, text.replace("\u0130", "i").lower())


def terms_of(query: str, language: Language) -> list[str]:
    """Stop words count only in a query that has no other words."""
    text = prepared(query)
    terms = analyzer(language, stop_words=False).analyze(text) or analyzer(language).analyze(text)
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def _pairs(run: re.Match[str]) -> str:
    return "".join(f" {each} {run[0][at : at + 2]} " for at, each in enumerate(run[0]))
