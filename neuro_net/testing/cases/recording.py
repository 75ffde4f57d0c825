"""The file that holds a case's model calls."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from neuro_net.config.source import Source
from neuro_net.errors import Code
from neuro_net.events import Json

_HEADER = "# Written by `neuro-net test --record`. A ⟦placeholder⟧ stands for a private or changing value.\n"


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RecordedCall(_Part):
    tool: str
    args: str
    """As text, since it may be broken, and a placeholder may stand for a number."""


class Exchange(_Part):
    """One model call. Every text in it has placeholders."""

    agent: str
    model: str = ""
    continues: int = 0
    """In the file only: the number of the exchange whose prompt comes before this one's."""
    prompt: str
    reply: str = ""
    calls: list[RecordedCall] = []
    parsed: str | None = None
    """The JSON that `with_structured_output` gave."""
    parsing_error: str | None = None
    error: Code | None = None
    """The call failed, and `reply` says why."""
    overflow: bool = False
    finish_reason: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0


class _Run(_Part):
    exchanges: list[Exchange]


class _Recording(_Part):
    version: Literal[1]
    runs: list[_Run]


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def write_recording(path: Path, runs: Sequence[Sequence[Exchange]]) -> None:
    data = {"version": 1, "runs": [{"exchanges": _shortened(run)} for run in runs]}
    text = yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**30)
    draft = path.with_name(f".{path.name}")  # So that an interruption leaves the old recording whole.
    draft.write_text(_HEADER + text, encoding="utf-8", newline="\n")
    draft.replace(path)


def read_recording(path: Path) -> list[list[Exchange]]:
    """Raises ConfigError."""
    try:
        data = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        runs = [run.exchanges for run in _Recording.model_validate(data).runs]
        for run in runs:
            for number, exchange in enumerate(run, 1):
                if not 0 <= exchange.continues < number:
                    raise ValueError(f"exchange {number} continues none that comes before it")
                if exchange.continues:
                    exchange.prompt = run[exchange.continues - 1].prompt + exchange.prompt
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}"
    except (OSError, ValueError, yaml.YAMLError) as error:
        fault = " ".join(str(error).split())
    else:
        return runs
    raise Source(path).error(f"the recording cannot be read ({fault}); make it again with --record")


def _shortened(run: Sequence[Exchange]) -> list[Json]:
    """Each prompt without the earlier one that it begins with, so that a change shows once in a diff."""
    written = []
    for index, exchange in enumerate(run):
        prompt = exchange.prompt
        earlier = [
            (len(each.prompt), number)
            for number, each in enumerate(run[:index], 1)
            if prompt.startswith(each.prompt)
        ]
        size, number = max(earlier, default=(0, 0))
        short = exchange.model_copy(update={"continues": number, "prompt": prompt[size:]})
        written.append(short.model_dump(mode="json", exclude_defaults=True))
    return written
