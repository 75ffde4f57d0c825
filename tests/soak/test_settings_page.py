import re
from dataclasses import fields
from pathlib import Path

from neuro_net.config.settings import Settings

PAGE = Path(__file__).parents[2] / "docs" / "serving.md"


def test_the_manual_lists_every_setting_with_its_default():
    rows = re.findall(r"^\| (`--[^|]+)\|([^|]*)\|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    listed = {flag: default for flags, default in rows for flag in re.findall(r"--(?!no-)([\w-]+)", flags)}
    defaults = {each.name.replace("_", "-"): each.default for each in fields(Settings)}
    del defaults["registry"]  # It is the command's argument.
    assert listed.keys() == defaults.keys()
    for flag, default in defaults.items():
        if isinstance(default, bool):
            assert listed[flag].strip() == ("on" if default else "off"), flag
        elif default not in (None, ""):
            assert listed[flag].strip() == f"`{str(default).removesuffix('.0')}`", flag
