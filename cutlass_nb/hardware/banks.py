"""Shared memory's banks: how many passes, or wavefronts, a warp's access takes."""

import re

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.errors import Error
from cutlass_nb.hardware.lanes import IDLE, WARP_SIZE, distinct, lane_addresses, per_warp

BANKS = 32
BANK_BYTES = 4

_LANES = np.arange(WARP_SIZE)
_MATRIX_OP = re.compile(r"(?:ld|st)matrix\.x([124])(?:\.trans)?")


def wavefronts(addresses: ArrayLike, width: int, op: str = "load") -> int | np.ndarray:
    """The wavefronts that each warp's access to shared memory takes.

    `addresses` are in bytes, shaped [..., 32], with -1 for an idle lane. `width` is the bytes that a lane moves.
    `op` is "load", "store", or a matrix instruction such as "ldmatrix.x4", "ldmatrix.x2.trans" or "stmatrix.x1".

    Lanes are served in groups, and a group costs the largest number of distinct words that it needs from one bank.
    """
    return per_warp(_group_costs(addresses, width, op).sum(axis=-1))


def ideal_wavefronts(addresses: ArrayLike, width: int, op: str = "load") -> int | np.ndarray:
    """What `wavefronts` would be with no bank conflict: one for each group of lanes that is not idle."""
    return per_warp((_group_costs(addresses, width, op) > 0).sum(axis=-1))


def conflict_ways(addresses: ArrayLike, width: int, op: str = "load") -> int | np.ndarray:
    """The cost of each warp's dearest group of lanes: the n of "an n-way conflict", and 1 if there is none."""
    return per_warp(_group_costs(addresses, width, op).max(axis=-1))


def group_of_lane(addresses: ArrayLike, width: int, op: str = "load") -> np.ndarray:
    """[..., 32]: the group that each lane is served in, or -1 if it is idle. Only lanes of one group can collide."""
    lanes, group, paired = _grouping(addresses, width, op)
    served = lanes.shape[-1] > _LANES
    groups = _LANES // np.where(paired, 2 * group, group)[..., None]
    return np.where(served & (lane_addresses(addresses, width) != IDLE), groups, IDLE)


def wavefront_of_lane(addresses: ArrayLike, width: int, op: str = "load") -> np.ndarray:
    """[..., 32]: which of the warp's `wavefronts` serves each lane, or -1 if it is idle.

    The count is measured; the order is a convention. Groups go in turn, and a bank serves its lowest lane first.
    """
    groups, words = group_of_lane(addresses, width, op), lane_addresses(addresses, width) // BANK_BYTES
    queues = groups * BANKS + words % BANKS
    same_bank = queues[..., None] == queues[..., None, :]
    leader = (same_bank & (words[..., None] == words[..., None, :])).argmax(axis=-1)  # the first lane to want the word
    turn = (same_bank & (leader == _LANES)[..., None, :] & (leader[..., None] > _LANES)).sum(axis=-1)
    costs = _group_costs(addresses, width, op)
    start = np.take_along_axis(costs.cumsum(axis=-1) - costs, groups, axis=-1)
    return np.where(groups == IDLE, IDLE, start + turn)


def _grouping(addresses: ArrayLike, width: int, op: str) -> tuple[np.ndarray, int, np.ndarray]:
    """The addresses that count, the lanes in a group, and which warps are served two groups at a time."""
    lanes = lane_addresses(addresses, width)
    group = min(WARP_SIZE, BANKS * BANK_BYTES // width)
    if op == "load" and group < WARP_SIZE:
        return lanes, group, _shares_addresses(lanes, 1) | _shares_addresses(lanes, 2)
    if op not in ("load", "store"):
        lanes = lanes[..., : group * matrix_count(op, width)]
    return lanes, group, np.zeros(lanes.shape[:-1], bool)


def _group_costs(addresses: ArrayLike, width: int, op: str) -> np.ndarray:
    lanes, group, paired = _grouping(addresses, width, op)
    costs = _costs(lanes, group)
    if paired.any():
        doubled = _costs(lanes, 2 * group)
        costs = np.where(paired[..., None], np.concatenate([doubled, np.zeros_like(doubled)], axis=-1), costs)
    return costs


def _costs(lanes: np.ndarray, group: int) -> np.ndarray:
    """The cost of each group. Accesses are aligned, so two that collide anywhere collide in their first words."""
    words = distinct(lanes.reshape(-1, group) // BANK_BYTES)
    slots = np.arange(len(words))[:, None] * BANKS + words % BANKS
    per_bank = np.bincount(slots[words != IDLE], minlength=len(words) * BANKS)
    return per_bank.reshape(*lanes.shape[:-1], lanes.shape[-1] // group, BANKS).max(axis=-1)


def _shares_addresses(lanes: np.ndarray, distance: int) -> np.ndarray:
    """Whether every lane has the address of lane ^ distance. An idle lane matches anything."""
    partners = lanes[..., _LANES ^ distance]
    return ((lanes == partners) | (lanes == IDLE) | (partners == IDLE)).all(axis=-1)


def matrix_count(op: str, width: int) -> int:
    """The 8×8 matrices that an op other than "load" and "store" moves."""
    match = _MATRIX_OP.fullmatch(str(op))
    if not match:
        raise Error(f'Unknown op {op!r}. Use "load", "store", or one like "ldmatrix.x4.trans" or "stmatrix.x2".')
    if width != 16:
        raise Error(f"Each lane of {op} addresses a row of 16 bytes, not {width}. Pass width=16.")
    return int(match[1])
