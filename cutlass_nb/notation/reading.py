"""The list of notations, and the way from pasted text to the object that it spells."""

import re
from contextlib import suppress
from importlib import import_module
from typing import Any

from cutlass_nb.notation.dialect import Context, Vocabulary
from cutlass_nb.notation.grammar import Parser
from cutlass_nb.notation.tokens import COMMENT, ParseError, tidy

# Each notation's module in this package, with a regular expression that marks text as written in it. The most
# distinctive comes first. A module is imported only for text that has its mark, unless it is in _ALWAYS_KNOWN.
DIALECTS = {
    "triton": r"#(?:ttg|triton_gpu)\.|swizzled_shared|\bperPhase\b",
    "cute_dsl": r"\bcute\.\w+\(|[lL]ayout\(\s*\(",
    "cutlass2": r"\blayout::|(?<!Gen)(?:Row|Column)Major|Multiplicand|PitchLinear|Tensor[NC][HCx]",
    "cute_cpp": r"::|\bmake_|Layout\w*\s*<|Swizzle\s*<|Shape\s*<",
    "cute_print": "",
}
_ALWAYS_KNOWN = ("cute_cpp", "cute_dsl", "cutlass2")  # people mix these freely


def read(text: str, context: Context | None = None) -> Any:
    """The value of `text`: a layout, a number, a tuple of them, or whatever else a dialect defines."""
    text, context = tidy(text), context or Context()
    marked = [name for name, mark in DIALECTS.items() if re.search(mark, text.replace("\n", ""))]
    modules = dict.fromkeys([*marked, *_ALWAYS_KNOWN])
    vocabulary = Vocabulary([import_module(f"{__package__}.{name}").DIALECT for name in modules])

    def evaluate(piece: str) -> Any:
        for dialect in vocabulary.dialects:
            for pattern, replacement in dialect.rewrites.items():
                piece = re.sub(pattern, replacement, piece)
        if "cute_dsl" in marked:  # where // divides
            piece = re.sub(r"(?<=[\w)])( *)//", r"\1/ ", piece)
        if "\n" in piece and not re.search(COMMENT, piece):
            with suppress(ParseError):  # a terminal may have wrapped the line in the middle of a word
                return Parser(piece.replace("\n", ""), vocabulary, context).statements()
        return Parser(piece, vocabulary, context).statements()

    for reader in (reader for dialect in vocabulary.dialects for reader in dialect.readers):
        if (found := reader(text, evaluate)) is not None:
            return found
    return evaluate(text)
