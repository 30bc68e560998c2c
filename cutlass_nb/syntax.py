"""Splits CUDA C++ into tokens for highlighting."""

import re
from collections.abc import Sequence

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)|(?P<literal>"(?:\\.|[^"\\\n])*"|\b\d[\w.]*)
    |(?P<cuda>\b(?:__\w+|threadIdx|blockIdx|blockDim|gridDim)\b)
    |(?P<keyword>\#\w+|\b(?:asm|auto|bool|break|case|char|class|const|constexpr|continue|do|double|else|extern|false
        |float|for|if|inline|int|long|namespace|return|short|sizeof|static|struct|switch|template|true|typename
        |unsigned|using|void|volatile|while)\b)
    |(?P<ink>\w+|\s+|.)""",
    re.DOTALL | re.VERBOSE,
)

Tokens = Sequence[tuple[str, str]]  # text, and the name of its ink


def highlighted(source: str) -> list[Tokens]:
    """The tokens of each line."""
    lines: list[list[tuple[str, str]]] = [[]]
    for token in _TOKEN.finditer(source.replace("\r", "").expandtabs(4)):
        for i, text in enumerate(token[0].split("\n")):
            lines += [[]] * (i > 0)
            if lines[-1] and lines[-1][-1][1] == token.lastgroup:
                text = lines[-1].pop()[0] + text
            lines[-1] += [(text, str(token.lastgroup))] * bool(text)
    return [*lines]
