"""What a store's URL means, and the private files that a store keeps."""

import os
import re
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from neuro_net.errors import ConfigError

FOLDER = ".neuro-net"
_FORMS = "sqlite:///PATH, postgresql://USER:PASSWORD@HOST/DATABASE, redis://HOST, rediss://HOST or memory://"
_HOST = r"(?:\[[^\]@]*\]|[^:/?#@,\[\]\s]*)(?::\d{1,5})?"
_USER = r"(?:[^/?#@\s]*@)?"
_QUERY = r"(?:\?[^@#\s]*)?"
# Drivers quote a host or port in their errors, so no part of a password may pass for one.
_POSTGRES = re.compile(rf"{_USER}{_HOST}(?:,{_HOST})*(?:/[^?@#\s]*)?{_QUERY}")
_REDIS = re.compile(rf"{_USER}{_HOST}(?:/\d*)?{_QUERY}")


@dataclass(frozen=True, slots=True, repr=False)
class Location:
    system: Literal["memory", "SQLite", "Postgres", "Redis"]
    file: Path
    """The SQLite file. For the other systems, where the default one would be."""
    url: str = ""
    is_default: bool = False


def locate(url: str | None, root: Path) -> Location:
    """Read a store's URL. Errors never quote it, since it may hold a password."""
    default = root.absolute() / FOLDER / "store.db"
    url = (url or "").strip()
    if not url:
        return Location("SQLite", default, is_default=True)
    scheme, separator, rest = url.partition("://")
    scheme = scheme.lower().partition("+")[0] if separator else scheme.lower()  # As in postgresql+psycopg.
    if scheme == "memory" and not rest:
        return Location("memory", default)
    if separator and scheme == "sqlite":
        return Location("SQLite", root.absolute() / _sqlite_path(rest))
    if separator and scheme in ("postgres", "postgresql"):
        _check_form(_POSTGRES, rest, "postgresql://USER:PASSWORD@HOST:PORT/DATABASE")
        require_extra("postgres", "psycopg")
        return Location("Postgres", default, f"postgresql://{rest}")
    if separator and scheme in ("redis", "rediss"):
        _check_form(_REDIS, rest, f"{scheme}://USER:PASSWORD@HOST:PORT/NUMBER")
        require_extra("redis", "redis")
        return Location("Redis", default, f"{scheme}://{rest}")
    named = f" ({scheme}://)" if separator and scheme.isalnum() else ""
    raise ConfigError(f"The store's URL{named} is not one of {_FORMS}.")


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise ConfigError(f"This store needs the '{extra}' extra: pip install 'neuro-net[{extra}]'")


def _check_form(pattern: re.Pattern[str], rest: str, form: str) -> None:
    if not pattern.fullmatch(rest):
        raise ConfigError(
            f"The store's URL does not have the form {form}. "
            "In a password, percent-encode spaces and any of @ / ? # %."
        )


def _sqlite_path(rest: str) -> Path:
    if rest in ("", "/:memory:"):
        raise ConfigError("The store's sqlite:// URL names no file. For a store in memory, use memory://.")
    if not rest.startswith("/") or rest.endswith("/") or "?" in rest or "\0" in rest:
        raise ConfigError(
            "The store's URL does not have the form sqlite:///relative/file.db or sqlite:////absolute/file.db."
        )
    return Path(os.path.expanduser(rest[1:]))  # noqa: PTH111 (Path's raises for an unknown user)


def create_private(file: Path, content: bytes) -> None:
    """Create a file that only this user can read, unless it exists. No process sees it half written."""
    if file.exists():
        return
    folder = file.parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.name == FOLDER and file.name != ".gitignore":
        create_private(folder / ".gitignore", b"*\n")
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        os.link(draft, file)
    except FileExistsError:
        pass
    finally:
        Path(draft).unlink()
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
