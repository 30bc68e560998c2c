"""Works out which chain of inlined calls each statement came from.

A `.loc` directive names only its own position, its function, and the position of its immediate caller. The compiler
spells out a whole chain the first time, but not when it returns to it later. So if two lines call `outer`, which calls
`inner`, a later statement of `inner` could belong to either line. The registers that it shares with other statements
usually tell; where they do not, the calls are taken to repeat in their first order, as they do in an unrolled loop.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from cutlass_nb.ptx.locations import CallStack, Position

_MOST_CANDIDATES = 32  # the latest are kept; only deep template libraries have more


class LineTable:
    """Follows the `.loc` directives of one function, in order.

    `candidates` has the chains of inlined calls that the next statement may have come from.
    """

    def __init__(self) -> None:
        self.candidates: Sequence[CallStack] = [()]
        self._stacks: defaultdict[Position, dict[CallStack, None]] = defaultdict(dict)  # all so far, by last position
        self._calls: defaultdict[object, dict[CallStack, None]] = defaultdict(dict)  # by callee and caller's position

    def move(self, directive: str, follows_directive: bool) -> None:
        """Updates `candidates` for one `.loc` directive, given the text after `.loc`.

        `follows_directive` says that no statement lies between it and the previous one. If that one was its caller's, a
        new inlined call starts here, on that caller's chain.
        """
        here, caller = (tuple(map(int, part.split(",")[0].split())) for part in directive.partition("inlined_at")[::2])
        calls = self._calls[tuple(directive.split(",")[1:2]), caller]
        if follows_directive and self.candidates[0][-1:] == (caller,):
            calls.update(dict.fromkeys(callers := self.candidates))
        else:
            callers = [*(calls or self._stacks[caller])][-_MOST_CANDIDATES:] or [()]
        self.candidates = [(*each, here) for each in callers]
        self._stacks[here].update(dict.fromkeys(self.candidates))


def choose_stacks(
    candidates: Sequence[Sequence[CallStack]], statements: Sequence[tuple[str, list[str]]]
) -> list[CallStack]:
    """Chooses the chain of inlined calls that each statement of a function came from.

    Both arguments, and the result, have an entry for each statement: `candidates` has its possible chains, and
    `statements` its opcode and the names of its registers.
    """
    users: defaultdict[str, set[CallStack]] = defaultdict(set)  # each prefix of the stacks that use a register
    makers: dict[str, CallStack] = {}  # the first of those stacks, which usually assigns it
    uses = Counter(name for _, used in statements for name in used)

    def note(stack: CallStack, used: Iterable[str]) -> None:
        for name in used:
            users[name].update(stack[:length] for length in range(1, len(stack) + 1))
            makers.setdefault(name, stack)

    def evidence(stack: CallStack, used: Iterable[str]) -> float:
        """Scores a chain of calls for a statement, by the `used` registers that it shares with others on that chain.

        A register that many statements use counts for little.
        """
        prefixes = [(name, stack[:length]) for name in used for length in range(1, len(stack))]
        return sum(
            (makers.get(name, ())[: len(each)] == each) + (each in users[name]) / uses[name] for name, each in prefixes
        )

    for stacks, (_, used) in zip(candidates, statements, strict=True):
        if len(stacks) == 1:
            note(stacks[0], used)

    chosen: list[CallStack] = []
    history: defaultdict[object, list[CallStack]] = defaultdict(list)  # the choices for statements that look alike
    for stacks, (opcode, used) in zip(candidates, statements, strict=True):
        earlier, best = history[stacks[0][-2:], opcode], stacks
        if len(stacks) > 1:
            scores = [evidence(each, used) for each in stacks]
            best = [each for each, score in zip(stacks, scores, strict=True) if score == max(scores)]
            if len(best) == 1:
                note(best[0], used)
        chosen.append(best[0] if len(best) == 1 else _next_in_turn(best, earlier))
        earlier.append(chosen[-1])
    return chosen


def _next_in_turn(stacks: Sequence[CallStack], earlier: Sequence[CallStack]) -> CallStack:
    """Picks one of `stacks`, equally likely chains of inlined calls, in turn, as the copies of an unrolled loop do.

    `earlier` has the choices for earlier statements with the same opcode and source position. The latest choice is
    repeated until its run is as long as the first run in `earlier`; then the next of `stacks` is taken. If `earlier` is
    empty or ends in none of `stacks`, the last of them is taken.
    """
    runs = [len(list(run)) for _, run in itertools.groupby(earlier)]
    if not earlier or earlier[-1] not in stacks:
        return stacks[-1]
    return stacks[(stacks.index(earlier[-1]) + (runs[-1] >= runs[0])) % len(stacks)]
