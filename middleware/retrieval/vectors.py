"""Finds the vectors nearest to a query's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SHORTLIST = 1000
_BLOCK = 4096


def packed(vector: Sequence[float]) -> bytes:
    """Of length one, in half precision."""
    values = np.asarray(vector, np.float32)
    return bytes((values / (np.linalg.norm(values) or 1)).astype(np.float16).tobytes())


class Vectors:
    """One bit for each dimension picks a shortlist, which the whole vectors then put in order."""

    def __init__(self, rows: Sequence[bytes]) -> None:
        self._rows = np.frombuffer(b"".join(rows), np.float16).reshape(len(rows), -1)
        # Some models put every text in one corner, where the signs alone would all be alike.
        self._centre = self._rows[:: len(rows) // _BLOCK + 1].mean(axis=0, dtype=np.float32)
        blocks = [self._signs(self._rows[start : start + _BLOCK]) for start in range(0, len(rows), _BLOCK)]
        self._bits = np.ascontiguousarray(np.concatenate(blocks).T)

    def nearest(self, vector: Sequence[float], count: int) -> list[int]:
        query = np.frombuffer(packed(vector), np.float16)
        distances = np.zeros(len(self._rows), np.uint16)
        for column, word in zip(self._bits, self._signs(query[None])[0], strict=True):
            distances += np.bitwise_count(column ^ word)
        shortlist = np.argsort(distances, kind="stable")[:SHORTLIST]
        # einsum stays in this thread, where a matrix product would wake a pool of spinning ones.
        likeness = np.einsum("ij,j->i", self._rows[shortlist].astype(np.float32), query.astype(np.float32))
        return [int(row) for row in shortlist[np.argsort(-likeness, kind="stable")[:count]]]

    def _signs(self, rows: NDArray[np.float16]) -> NDArray[np.uint64]:
        above = np.pad(rows > self._centre, ((0, 0), (0, -rows.shape[1] % 64)))
        return np.packbits(above, axis=1).view(np.uint64)
