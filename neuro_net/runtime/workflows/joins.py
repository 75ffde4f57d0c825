"""Decides which of the steps that are due can run now, and which must wait for another branch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf

from neuro_net.config.schema import START, EdgeSpec


class Joins:
    """A step waits while a branch that is really under way could still lead to it.

    A branch that a condition did not take is never under way, so nothing waits for it.
    """

    def __init__(self, edges: Sequence[EdgeSpec]) -> None:
        self.before: defaultdict[str, set[str]] = defaultdict(set)
        for edge in edges:
            for target in edge.targets:
                self.before[target].add(edge.start)
        self._upstream: dict[str, dict[str, int]] = {}
        self._bits = {name: 1 << index for index, name in enumerate((START, *self.before))}
        self._dominators = _dominators(edges, self._bits)

    def ready(self, due: Sequence[str]) -> list[str]:
        if len(due) < 2:
            return list(due)
        names = set(due)
        return [name for name in due if not self._waits(name, names)] or list(due)

    def _waits(self, name: str, due: set[str]) -> bool:
        # Where a loop lets each of two steps lead to the other, the one with the shorter way goes first.
        return any(
            distance < self._distances(other).get(name, inf)
            for other, distance in self._distances(name).items()
            if other in due and other != name
        )

    def _distances(self, name: str) -> dict[str, int]:
        """The edges from each step to this one. A way back through the fork is the loop's next round."""
        if name not in self._upstream:
            distances, waiting = {name: 0}, [name]
            for step in waiting:
                if step == name or not self._bits.get(step, 0) & self._dominators[name]:
                    fresh = self.before[step] - distances.keys()
                    distances |= dict.fromkeys(fresh, distances[step] + 1)
                    waiting += fresh
            self._upstream[name] = distances
        return self._upstream[name]


def _dominators(edges: Sequence[EdgeSpec], bits: Mapping[str, int]) -> dict[str, int]:
    """For each step, those that lie on every way to it from START. As sets, a long chain's take gigabytes."""
    after: defaultdict[str, list[str]] = defaultdict(list)
    for edge in edges:
        after[edge.start] += edge.targets
    found, waiting = {START: bits[START]}, [START]
    for step in waiting:
        for target in after[step]:
            through = found[step] | bits[target]
            if (common := found.get(target, through) & through) != found.get(target):
                found[target] = common
                waiting.append(target)
    return found
