"""Fuzzes the parsers, one at a time: `python tests/fuzz/run.py [--seconds N] [TARGET ...]`. Needs atheris."""

import argparse
import logging
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import atheris

instrumenting = partial(atheris.instrument_imports, include=["neuro_net"], enable_loader_override=False)

with instrumenting():
    from fuzz_targets import TARGETS


def fuzz(name, seconds, folder):
    """libFuzzer ends the process: with a failure on an exception, a hang or too much memory."""
    target, seeds = TARGETS[name]
    corpus, project = folder / "corpus", folder / "project"
    corpus.mkdir()
    project.mkdir()
    with instrumenting():  # Some modules are imported at their first use.
        for index, seed in enumerate(seeds):
            (corpus / str(index)).write_bytes(seed)
            target(seed, project)
    warnings.simplefilter("error")
    logging.disable(logging.WARNING)  # Each refusal is one.
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", "-max_len=4096"]
    output = ["-verbosity=0", "-print_final_stats=1", f"-artifact_prefix={tempfile.gettempdir()}/{name}-"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *output], lambda data: target(data, project))
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        fuzz(arguments.targets[0], arguments.seconds, arguments.inside)
    failed = []
    for name in arguments.targets:
        print(f"Fuzzing {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, name, f"--seconds={arguments.seconds}", f"--inside={folder}"]
            if subprocess.run(command).returncode:
                failed.append(name)
    sys.exit(f"Faults in: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
