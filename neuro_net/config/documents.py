"""Reads a HOCON, JSON or YAML file into plain data."""

import json
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import yaml
from pyhocon import ConfigFactory

from neuro_net.config.source import Source
from neuro_net.errors import ConfigError, Problem

SUFFIXES = (".hocon", ".conf", ".json", ".yaml", ".yml")
_lock = Lock()


@dataclass(frozen=True, slots=True)
class Document:
    data: Any
    source: Source
    files: frozenset[Path]
    warnings: tuple[Problem, ...] = ()


def read_document(path: Path, root: Path) -> Document:
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix in (".yaml", ".yml"):
            data = yaml.safe_load(text)
        else:
            with _lock:
                data = json.loads(
                    json.dumps(ConfigFactory.parse_string(text, path.parent).as_plain_ordered_dict())
                )
    except Exception as error:
        raise ConfigError(Problem(str(error), path, 1)) from None
    return Document(data, Source(path, 1), frozenset([path]))
