"""The cost of a warp's access to shared memory, counted in wavefronts: passes through its 32 banks."""

import numpy as np
from numpy.typing import ArrayLike

from cutlass_nb.errors import Error
from cutlass_nb.hardware.lanes import IDLE, WARP_SIZE, distinct, lane_addresses, per_warp

BANKS = 32
BANK_BYTES = 4
MATRIX_ROWS, MATRIX_ROW_BYTES = 8, 16  # of each matrix that ldmatrix or stmatrix moves
MATRIX_OPS = {f"{way}matrix.x{n}{trans}": n for way in ("ld", "st") for n in (1, 2, 4) for trans in ("", ".trans")}

_LANES = np.arange(WARP_SIZE)


def wavefronts(addresses: ArrayLike, width: int, op: str = "load") -> int | np.ndarray:
    """Count the wavefronts (passes through the banks) that each warp's access to shared memory takes.

    The hardware serves lanes in groups that move up to 128 bytes. A group takes as many wavefronts as the largest
    number of different 4-byte words that it needs from any one bank.

    Parameters
    ----------
    addresses : array of int, shaped [..., 32]
        The byte address of each lane, or -1 for an idle lane. Leading axes count separate warp requests.
    width : int
        The bytes that each lane moves: 1, 2, 4, 8 or 16.
    op : str
        "load", "store", or a matrix instruction such as "ldmatrix.x4", "ldmatrix.x2.trans" or "stmatrix.x1".

    Examples
    --------
    >>> cn.wavefronts(4 * np.arange(32), 4)  # a row of floats
    1
    >>> cn.wavefronts(128 * np.arange(32), 4)  # a column of a 32×32 tile, all in bank 0
    32
    """
    return per_warp(group_costs(addresses, width, op).sum(axis=-1))


def ideal_wavefronts(addresses: ArrayLike, width: int, op: str = "load") -> int | np.ndarray:
    """Count the wavefronts that each warp's access would take with no bank conflict: one for each group of lanes.

    Parameters
    ----------
    addresses : array of int, shaped [..., 32]
        The byte address of each lane, or -1 for an idle lane. Leading axes count separate warp requests.
    width : int
        The bytes that each lane moves: 1, 2, 4, 8 or 16.
    op : str
        "load", "store", or a matrix instruction such as "ldmatrix.x4", "ldmatrix.x2.trans" or "stmatrix.x1".

    Examples
    --------
    >>> cn.hardware.ideal_wavefronts(128 * np.arange(32), 16)  # 16-byte accesses are served 8 lanes at a time
    4
    """
    return per_warp((group_costs(addresses, width, op) > 0).sum(axis=-1))


def group_of_lane(addresses: ArrayLike, width: int, op: str = "load") -> np.ndarray:
    """The index of the group in which each lane is served, or -1 if it is idle, as an array shaped [..., 32].

    The hardware splits a warp's access into groups of lanes, such as quarter-warps for 16-byte accesses, and serves one
    after another, so only lanes of the same group can conflict. The arguments are those of `wavefronts`.
    """
    lanes, group, paired = _grouping(addresses, width, op)
    served = lanes.shape[-1] > _LANES
    groups = _LANES // np.where(paired, 2 * group, group)[..., None]
    return np.where(served & (lane_addresses(addresses, width) != IDLE), groups, IDLE)


def wavefront_of_lane(addresses: ArrayLike, width: int, op: str = "load") -> np.ndarray:
    """Find which of its warp's wavefronts serves each lane, or -1 for an idle lane.

    The number of wavefronts agrees with measurements, but their order is a convention: groups of lanes go in turn, and
    each bank serves its lowest lane first.

    Parameters
    ----------
    addresses : array of int, shaped [..., 32]
        The byte address of each lane, or -1 for an idle lane. Leading axes count separate warp requests.
    width : int
        The bytes that each lane moves: 1, 2, 4, 8 or 16.
    op : str
        "load", "store", or a matrix instruction such as "ldmatrix.x4", "ldmatrix.x2.trans" or "stmatrix.x1".

    Examples
    --------
    >>> cn.hardware.wavefront_of_lane(64 * np.arange(32), 4)[:6].tolist()
    [0, 0, 1, 1, 2, 2]
    """
    groups, words = group_of_lane(addresses, width, op), lane_addresses(addresses, width) // BANK_BYTES
    queues = groups * BANKS + words % BANKS
    same_bank = queues[..., None] == queues[..., None, :]
    leader = (same_bank & (words[..., None] == words[..., None, :])).argmax(axis=-1)  # the first lane to want the word
    turn = (same_bank & (leader == _LANES)[..., None, :] & (leader[..., None] > _LANES)).sum(axis=-1)
    costs = group_costs(addresses, width, op)
    start = np.take_along_axis(costs.cumsum(axis=-1) - costs, groups, axis=-1)
    return np.where(groups == IDLE, IDLE, start + turn)


def _grouping(addresses: ArrayLike, width: int, op: str) -> tuple[np.ndarray, int, np.ndarray]:
    """How the hardware splits warps into groups of lanes that it serves together.

    Returns the addresses of the lanes that take part, the number of lanes in a group, and for each warp whether its
    groups are merged in pairs, as they are for wide loads in which neighbouring lanes read the same address.
    """
    lanes = lane_addresses(addresses, width)
    group = min(WARP_SIZE, BANKS * BANK_BYTES // width)
    if op == "load" and group < WARP_SIZE:
        return lanes, group, _shares_addresses(lanes, 1) | _shares_addresses(lanes, 2)
    if op not in ("load", "store"):
        lanes = lanes[..., : group * matrix_count(op, width)]
    return lanes, group, np.zeros(lanes.shape[:-1], bool)


def group_costs(addresses: ArrayLike, width: int, op: str) -> np.ndarray:
    """The wavefronts taken by each group of lanes that is served together, as an array shaped [..., group].

    A group is the warp, a half-warp or a quarter-warp, depending on `width`. Idle groups cost 0. If the hardware merges
    a warp's groups in pairs, the merged groups come first and the rest are 0. The arguments are those of `wavefronts`.
    """
    lanes, group, paired = _grouping(addresses, width, op)
    costs = _costs(lanes, group)
    if paired.any():
        doubled = _costs(lanes, 2 * group)
        costs = np.where(paired[..., None], np.concatenate([doubled, np.zeros_like(doubled)], axis=-1), costs)
    return costs


def _costs(lanes: np.ndarray, group: int) -> np.ndarray:
    """The wavefronts that each `group` consecutive lanes take, given the byte address of each lane in `lanes`.

    That is the largest number of different words that they need from one bank. Only each lane's first word is counted:
    accesses are aligned, so two that collide anywhere collide there.
    """
    words = distinct(lanes.reshape(-1, group) // BANK_BYTES)
    slots = np.arange(len(words))[:, None] * BANKS + words % BANKS
    per_bank = np.bincount(slots[words != IDLE], minlength=len(words) * BANKS)
    return per_bank.reshape(*lanes.shape[:-1], lanes.shape[-1] // group, BANKS).max(axis=-1)


def _shares_addresses(lanes: np.ndarray, distance: int) -> np.ndarray:
    """For each warp, whether every lane `i` has the same address as lane `i ^ distance`. Idle lanes match anything."""
    partners = lanes[..., _LANES ^ distance]
    return ((lanes == partners) | (lanes == IDLE) | (partners == IDLE)).all(axis=-1)


def matrix_count(op: str, width: int) -> int:
    """The number of 8×8 matrices that an op such as "ldmatrix.x4" moves, after checking its spelling and width."""
    if str(op) not in MATRIX_OPS:
        raise Error(f'Unknown op {op!r}. Use "load", "store", or one like "ldmatrix.x4.trans" or "stmatrix.x2".')
    if width != MATRIX_ROW_BYTES:
        raise Error(f"Each lane of {op} addresses a row of 16 bytes, not {width}. Pass width=16.")
    return MATRIX_OPS[op]
