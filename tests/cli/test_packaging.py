import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
HOMES = {"neuro_net": "neuro_net", "middleware": "neuro_net/middleware", "registries": "neuro_net/registries"}


def test_the_wheel_holds_every_source_and_data_file_under_one_name(tmp_path):
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    expected = set()
    for folder, home in HOMES.items():
        copy = shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
        (copy / "added" / "later").mkdir(parents=True)
        (copy / "added" / "later" / "data.yaml").touch()
        expected |= {
            f"{home}/{file.relative_to(copy).as_posix()}" for file in copy.rglob("*") if file.is_file()
        }

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)

    [wheel] = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_every_dependency_is_pinned_to_a_version_that_fits():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines()]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    assert not any(pin.url for pin in pins)
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            name = canonicalize_name(wanted.name)
            if name != project["name"]:
                assert name in versions, "run `make constraints`"
                assert versions[name] in wanted.specifier, "run `make constraints`"
