import random
import sys

import pytest
from fuzz_targets import NETWORKS, TARGETS
from served_targets import stop_serving

from neuro_net.config.network import parse_network


def test_the_samples_are_sound():
    assert [parse_network("desk", each).problems for each in NETWORKS] == [()] * len(NETWORKS)


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_properly_refused(name, tmp_path, monkeypatch, request):
    request.addfinalizer(stop_serving)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")  # The fixtures have removed it.
    monkeypatch.setattr(sys, "path", [*sys.path])
    target, seeds = TARGETS[name]
    chance = random.Random(0)
    for seed in seeds:
        target(seed, tmp_path)
        for _ in range(20):
            at = chance.randrange(len(seed))
            target(seed[:at] + chance.randbytes(chance.choice([0, 1, 6])) + seed[at + 1 :], tmp_path)
