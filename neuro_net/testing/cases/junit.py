"""Results as JUnit XML, for CI."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

if TYPE_CHECKING:
    from neuro_net.testing.cases.runner import Result


def junit_xml(results: "Sequence[Result]", seconds: float, shorten: Callable[[object], str]) -> bytes:
    """`shorten` words a path or a problem."""
    outcomes = [result.outcome for result in results]
    counts = {"tests": len(results), "failures": outcomes.count("failed"), "errors": outcomes.count("broken")}
    totals = {name: str(count) for name, count in counts.items()} | {"time": f"{seconds:.3f}"}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", {"name": "neuro-net", **totals})
    for result in results:
        names = {
            "classname": shorten(result.path.parent),
            "name": result.path.name,
            "file": shorten(result.path),
        }
        case = SubElement(suite, "testcase", {key: _legal(each) for key, each in names.items()})
        case.set("time", f"{result.seconds:.3f}")
        if result.problems:
            text = _legal("\n".join(map(shorten, result.problems)))
            kind = "error" if result.outcome == "broken" else "failure"
            SubElement(case, kind, message=text.partition("\n")[0]).text = text
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _legal(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(each if each.isprintable() or each == "\n" else "\ufffd" for each in text)
