"""Compute ranks in SQLite at a cost that does not grow with the size of the rung.

An index can find a loss, but cannot count the losses before it. So each loss is counted under several prefixes
of its bit pattern, and a rank is the sum of a few hundred such counts.
"""

import sqlite3
import struct
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

# The levels of the tree: the sign and exponent, three times 8 bits of the mantissa, and the remaining bits.
_SHIFTS = (52, 44, 36, 28, 0)
# All prefixes of the first level are within this distance of 0.
_TOP_PREFIX_BOUND = 2048

_SUM_COUNTS = "SELECT total(count) FROM rank_tree WHERE ranking = ? AND shift = ? AND prefix BETWEEN ? AND ?"
_ADD_COUNT = "INSERT INTO rank_tree VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET count = count + ?4"


def _to_ordered_integer(loss: float) -> int:
    bits: int = struct.unpack("q", struct.pack("d", abs(loss)))[0]
    return -bits if loss < 0 else bits


def add_losses(connection: sqlite3.Connection, losses: Iterable[tuple[str, float]]) -> None:
    """Count pairs of a rung key and a loss."""
    keys = [(rung_key, _to_ordered_integer(loss)) for rung_key, loss in losses]
    counts = Counter((rung_key, shift, key >> shift) for rung_key, key in keys for shift in _SHIFTS)
    connection.executemany(_ADD_COUNT, [(*node, count) for node, count in counts.items()])


def compute_rank(connection: sqlite3.Connection, rung_key: str, loss: float) -> tuple[int, int]:
    """Return the number of losses in the rung that are at most `loss`, and the size of the rung."""
    key = _to_ordered_integer(loss)

    def sum_counts(shift: int, first_prefix: int, last_prefix: int) -> int:
        return int(
            connection.execute(_SUM_COUNTS, (rung_key, shift, first_prefix, last_prefix)).fetchone()[0]
        )

    top_shift = _SHIFTS[0]
    rank = sum_counts(top_shift, -_TOP_PREFIX_BOUND, (key >> top_shift) - 1)
    for parent_shift, shift in pairwise(_SHIFTS):
        first_sibling = (key >> parent_shift) << (parent_shift - shift)
        # The last level includes `key` itself, because an equal loss that arrived earlier ranks first.
        last_sibling = key if shift == 0 else (key >> shift) - 1
        rank += sum_counts(shift, first_sibling, last_sibling)
    return rank, sum_counts(top_shift, -_TOP_PREFIX_BOUND, _TOP_PREFIX_BOUND)
