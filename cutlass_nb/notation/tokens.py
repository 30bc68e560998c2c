"""Pasted text, tidied and cut into tokens; and errors that point into it."""

import html
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from cutlass_nb.errors import Error

MAX_TEXT = 20_000  # characters
MAX_NESTING = 64

COMMENT = r"//[^\n]*|\#(?!\w+\s*[.=<]|if|el|endif)[^\n]*"  # not Triton's #names, nor a choice between two texts
_TOKEN = rf"""
      (?P<space>    [\s"'`\u2018-\u201d\\]+ | {COMMENT} | /\*.*?(?:\*/|\Z)
                    | \b(?:using\ namespace\ |static_assert\()[^;]*; | \((?:unsigned\ )?(?:int|long)\)(?=-?\d)
                    | \b(?:const|typename|static|constexpr|struct|(?:un)?signed(?=\ (?:char|short|int|long)\b))\b )
    | (?P<literal>  LITERALS )
    | (?P<number>   (?:0x[0-9a-fA-F]+ | (?:cute::)?_[m-]?\d+ | \d+) [uUlL]{{0,3}} \b )
    | (?P<name>     (?:::|[!\#])? [A-Za-z_]\w* (?: (?:\s*::\s*|\.) (?!packed\b) [A-Za-z_]\w* )* )
    | (?P<symbol>   :: | [-+*/%&|^<>=!]= | << | . )
"""
_DASHES = dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-")
_LOOKALIKES = str.maketrans(_DASHES | {"∘": " o ", "⟨": "<", "⟩": ">", "\t": " ", "\r": ""})
_CLUTTER = {
    r"\x1b\[[\d;]*[mK]": "",  # a terminal's colours
    r"(?m)^ *```\w*$|^ *(?:>>>|\.\.\.) ": "",  # Markdown's fences and Python's prompts
}


class Token(NamedTuple):
    kind: str  # literal, number, name, symbol or end
    text: str
    position: int
    depth: int  # brackets that are open before it


class ParseError(Error):
    """Text that is not a layout. The message quotes it, with a mark under the place."""

    def __init__(self, text: str, position: int, reason: str) -> None:
        before = text[:position].rpartition("\n")[2]
        after = text[position:].partition("\n")[0]
        left, right = ("…" + before[-59:] if len(before) > 60 else before), after[:40] + "…" * (len(after) > 40)
        line = f"Line {text.count(chr(10), 0, position) + 1}, column" if "\n" in text.strip() else "Column"
        super().__init__(f"{line} {len(before) + 1}: {reason}\n  {left}{right}\n  {' ' * len(left)}^")
        self.position = position


def tidy(text: str) -> str:
    """Undoes what web pages, chat programs and editors do to text."""
    if not isinstance(text, str):
        raise Error(f"A layout is parsed from text, not from {type(text).__name__}.")
    if len(text) > MAX_TEXT:
        raise Error(f"That is {len(text):,} characters, and the limit is {MAX_TEXT:,}. Paste only the layout.")
    for _ in range(2):  # escaped twice, at times
        text = re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)
    # NFKC would turn 2² into 22.
    text = re.sub(r"[^²³¹⁰-₟]+", lambda run: unicodedata.normalize("NFKC", run[0]), text).translate(_LOOKALIKES)
    text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    for pattern, replacement in _CLUTTER.items():
        text = re.sub(pattern, replacement, text)
    return text


def tokenize(text: str, literals: Iterable[str] = ()) -> list[Token]:
    tokens, depth = [], 0
    for match in re.finditer(
        _TOKEN.replace("LITERALS", "|".join([*literals, "(?!)"])), text, re.VERBOSE | re.DOTALL | re.ASCII
    ):
        if match.lastgroup != "space":
            tokens.append(Token(str(match.lastgroup), match[0], match.start(), depth))
            depth = max(depth + (match[0] in "([{<") - (match[0] in ")]}>"), 0)
            if depth > MAX_NESTING:
                raise ParseError(text, match.start(), f"Brackets may be nested {MAX_NESTING} deep, and no more.")
    return [*tokens, Token("end", "", len(text.rstrip()), 0)]
