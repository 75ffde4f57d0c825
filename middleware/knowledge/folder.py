"""The documents at a path, and which version each is."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from stat import S_ISREG

from .readers import FORMATS, UnreadableError

MAX_FILE_BYTES = 128 * 2**20
_OTHER_DOCUMENTS = (".doc", ".docx", ".epub", ".odt", ".ppt", ".pptx", ".rtf", ".xls", ".xlsx")


@dataclass
class Scan:
    versions: dict[str, str] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each file that cannot be read is left out."""


class Folder:
    """A folder or a single file. A document's name starts at the project root, or else at the folder."""

    def __init__(self, root: Path, path: Path, exclude: tuple[str, ...]) -> None:
        self.path = path
        self._base = root if path.is_relative_to(root) else path.parent
        self._exclude = exclude
        self._digests: dict[Path, tuple[tuple[int, ...], str]] = {}

    def files(self, skipped: dict[str, str]) -> Iterator[Path]:
        def note(error: OSError) -> None:
            skipped[self._name(Path(error.filename))] = reason(error)

        if self.path.is_file():
            yield self.path
            return
        for parent, folders, names in os.walk(self.path, onerror=note):
            folders[:] = sorted(each for each in folders if self._is_wanted(Path(parent, each)))
            for link in filter(Path.is_symlink, (Path(parent, each) for each in folders)):
                skipped[self._name(link)] = "it is a link to a folder"
            yield from filter(self._is_wanted, (Path(parent, each) for each in sorted(names)))

    def scan(self) -> Scan:
        scan, known, self._digests = Scan(), self._digests, {}
        for path in self.files(scan.skipped):
            if path.suffix.lower() in (*FORMATS, *_OTHER_DOCUMENTS):
                name = self._name(path)
                try:
                    self._digests[path] = self._digest(path, known.get(path))
                except (OSError, UnreadableError) as error:
                    scan.skipped[name] = reason(error)
                else:
                    scan.versions[name], scan.paths[name] = self._digests[path][1], path
        return scan

    def _digest(self, path: Path, known: tuple[tuple[int, ...], str] | None) -> tuple[tuple[int, ...], str]:
        """A version is a hash of the content, so a fresh checkout of the same files changes nothing."""
        status = path.stat()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if known and known[0] == stamp:
            return known
        if path.suffix.lower() not in FORMATS or not S_ISREG(status.st_mode):
            raise UnreadableError("it is not Markdown, text, HTML, CSV or PDF")
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise UnreadableError("it is a link out of the folder")
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        with path.open("rb") as stream:
            return stamp, hashlib.file_digest(stream, "sha256").hexdigest()

    def _is_wanted(self, path: Path) -> bool:
        if path.name.startswith((".", "~$")):  # Hidden, or Office's lock file.
            return False
        return not any(
            fnmatch(path.name, each) or fnmatch(path.relative_to(self.path).as_posix(), each.rstrip("/"))
            for each in self._exclude
        )

    def _name(self, path: Path) -> str:
        return os.fsencode(path.relative_to(self._base).as_posix()).decode(errors="backslashreplace")


def reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return str(error.strerror)
    return str(error) if isinstance(error, UnreadableError) else f"reading it raised {type(error).__name__}"
