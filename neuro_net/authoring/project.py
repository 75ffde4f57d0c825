"""Writes a new project from the template."""

from pathlib import Path

from neuro_net.errors import ConfigError

_TEMPLATE = Path(__file__).with_name("template")
_DOT = "dot-"  # A wheel leaves out files whose names begin with a dot.
_KEPT = (".gitignore", ".env.example", "README.md")
"""A new repository may have these already, and the project works without ours."""


def write_project(folder: Path) -> dict[Path, bool]:
    """Return each file, and whether it is new. Raises ConfigError before it writes anything."""
    contents = {
        folder / str(file.relative_to(_TEMPLATE)).replace(_DOT, "."): file.read_bytes()
        for file in sorted(_TEMPLATE.rglob("*"))
        if file.is_file() and "__pycache__" not in file.relative_to(_TEMPLATE).parts
    }
    taken = {path for path in contents if _is_taken(path)}
    folders = {parent for path in contents for parent in path.parents}
    in_the_way = [path for path in folders if _is_taken(path) and not path.is_dir()] + [
        path
        for path in taken
        if path.name not in _KEPT and not (path.is_file() and path.read_bytes() == contents[path])
    ]
    if in_the_way:
        raise ConfigError(*(f"{path} exists already" for path in sorted(in_the_way)), "nothing was written")
    for path in contents.keys() - taken:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(contents[path])
    return {path: path not in taken for path in contents}


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()
