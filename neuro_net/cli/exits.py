"""How a command ends: its exit code, and what it says about a bad configuration."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

from neuro_net.console.printable import printable
from neuro_net.errors import Code, Problem


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_CONFIG = 2
    WAITING = 3
    INTERRUPTED = 130

    @classmethod
    def of(cls, code: Code) -> "Exit":
        return cls.BAD_CONFIG if code in (Code.NOT_FOUND, Code.BROKEN_NETWORK) else cls.FAILED


def print_problems(problems: Iterable[Problem]) -> None:
    here = Path.cwd()
    for problem in problems:
        if problem.file and problem.file.is_relative_to(here):
            problem = replace(problem, file=problem.file.relative_to(here))
        print(printable(str(problem)), file=sys.stderr)
