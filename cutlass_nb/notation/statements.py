"""Splits pasted text into statements, and each statement into a label (such as `auto x =` or `sA:`) and a value.

The text may be a line, a log, or a passage of C++ or Python. Its statements end at `;`, at the braces of a block, and
at each line break that no bracket or operator carries across.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from cutlass_nb.layout.cute import make_ordered_layout
from cutlass_nb.notation.dialect import Failed, failure
from cutlass_nb.notation.grammar import Parser, is_object
from cutlass_nb.notation.tokens import ParseError, Token

MAX_LABEL = 40  # tokens

CONTROL_WORDS = frozenset(["if", "else", "elif", "for", "while", "do", "switch", "case", "try", "except", "with"])
BLOCK_WORDS = CONTROL_WORDS | {"struct", "class", "union", "enum", "namespace", "template", "extern", "def"}

_OPERATORS = frozenset(["o", ",", "=", "?", ":", "::", "==", "!=", "&&", "||", "<<"])
_BULLETS = frozenset("+-*/>•")


@dataclass
class PastedStatement:
    """The tokens of one statement, and what ended it: ";", "," or a line break (""), or the "{" or "}" of a block."""

    tokens: list[Token]
    end: str

    def outermost(self) -> Iterator[tuple[int, Token]]:
        """Yields (index, token) for each token outside all brackets. A bracketed group yields only its opening."""
        at = 0
        while at < len(self.tokens):
            yield at, self.tokens[at]
            at += max(self.tokens[at].span, 0) + 1


@dataclass
class Labelled:
    """An evaluated statement or expression: the tokens that name it (`label`), its own `tokens`, and its `value`."""

    label: list[Token]
    tokens: list[Token]
    value: Any
    has_syntax_error: bool = False


def split(text: str, tokens: list[Token]) -> Iterator[PastedStatement]:
    """Yields the statements that the tokens make up."""
    is_cpp = bool(re.search(r"(?m); *(?://.*)?$", text))
    is_ir = re.search(r"%\w", text) and re.search(r"\b(?:tensor|memdesc)<\d", text)  # in MLIR, a statement is a line
    at, current, marks = 0, list[Token](), set[str]()
    while at < len(tokens):
        token, following = tokens[at], tokens[at + 1 : at + 3]
        if current and token.starts_line and not _carries_on(current, token, is_cpp):
            end, step = "", 0
        elif token.text in (";", "}") or (token.text == "{" and not is_ir and _opens_block(current, token)):
            end, step = token.text, 1
        elif marks & {"=", ":"} and not is_ir and _starts_another(current, [token, *following], marks):
            end, step = ",", int(token.text == ",")
        else:
            is_bullet = not current and token.text in _BULLETS and text[token.end : token.end + 1] == " "
            current += [] if is_bullet else tokens[at : at + max(token.span, 0) + 1]
            at += max(token.span, 0) + 1
            marks.add(token.text)
            continue
        yield PastedStatement(current, end)
        at, current, marks = at + step, [], set()
    yield PastedStatement(current, "")


def _carries_on(current: list[Token], token: Token, is_cpp: bool) -> bool:
    """Whether the statement whose tokens so far are `current` continues over the line break before `token`."""
    first, last = current[0], current[-1]
    if first.kind == "directive" or (last.text == ":" and first.text in BLOCK_WORDS | {"public", "private"}):
        return False
    if first.text == "template" and len(current) > 1 and len(current) == current[1].span + 2:
        return True
    if last.text == ":" or token.text in (";", "{", ".", "<"):
        return token.kind != "directive"
    operators = _OPERATORS | (_BULLETS | {"%"} if is_cpp else set())
    return any(each.text in operators and not each.span for each in (last, token)) or (token.span == 1 and is_cpp)


def _opens_block(current: list[Token], brace: Token) -> bool:
    """Whether a `{` starts the body of a struct, a function or a branch, and not the arguments of a constructor."""
    if not current:
        return not 1 < brace.span < 4  # tensor-layouts prints an offset as {16}
    return not brace.span or current[0].text in BLOCK_WORDS or current[-1].text in (")", "noexcept", "override")


def _starts_another(current: list[Token], tokens: list[Token], marks: set[str]) -> bool:
    """Whether a new `name =` or `name:` starts at `tokens` on the same line: `int m = 4, n = 8` or `tid=0 sA: 8:1`.

    `current` holds the statement so far, and `marks` the texts of its tokens outside brackets.
    """
    after_comma = tokens[0].text == ","
    if current[0].text in BLOCK_WORDS or not (after_comma or current[-1].kind == "number" or current[-1].span < 0):
        return False
    pair = tokens[after_comma:][:2]
    return len(pair) == 2 and pair[0].kind == "name" and pair[1].text in ("=", ":") and "?" not in marks


def evaluate(statement: PastedStatement, parser: Parser) -> Labelled:
    """Splits a statement into a label, such as `auto x =` or `sA:`, and an expression, and evaluates the latter.

    Each possible split is tried in turn. If none gives a value, the result is the failure that got furthest.
    """
    failures, tokens = [], statement.tokens
    for start in _label_ends(statement, parser):
        parser.at, parser.used, context = start, [], parser.context
        context.extent_used = False
        context.roles.clear()
        label = tokens[:start]
        try:
            value = _whole_value(parser, is_assigned=bool(label) and label[-1].text == "=")
            if statement.end == ";" and parser.next.kind == "name":  # `typedef Layout<_8> Name;`, `Layout<_8> name{};`
                label = [*label, parser.next]
                parser.at += 3 if parser.tokens[parser.at + 1].span == 1 else 1
            while parser.take(":", ",", ".", "&"):  # print_tensor ends its heading with a colon
                pass
            if parser.next.kind != "end":
                raise parser.unexpected("the end of the layout")
        except ParseError as error:
            failures.append(Labelled(label, tokens[start:], Failed((error,)), has_syntax_error=True))
            continue
        result = Labelled(label, tokens[start:], value)
        if label[-1:] and label[-1].text == ":" and not is_object(value) and not _names_a_part(label, result):
            continue  # N:1 has an unknown size, and not a label
        if not failure(value, types=bool(label)):
            return result
        failures.append(result)
    return max(failures[::-1], key=lambda each: (not each.has_syntax_error, _position(each.value)))


def shared_array(statement: PastedStatement, parser: Parser) -> Labelled | None:
    """Returns the row-major layout that `__shared__ float tile[32][33]` declares, or None for any other statement."""
    words = list(statement.outermost())
    starts = [at for at, token in words if token.text == "[" and token.span > 1]
    is_array = len(starts) > 1 and starts[0] > 2 and starts == [at for at, _ in words[-len(starts) :]]
    if not is_array or all(token.text != "__shared__" for _, token in words):
        return None
    parser.at = starts[0] - 2
    element, name = parser.attempt(parser.next, parser.primary), statement.tokens[starts[0] - 1]
    parser.at = starts[0]
    shape = tuple(next(iter(parser.arguments()[0]), None) for _ in starts)
    layout = failure(shape) or parser.attempt(name, make_ordered_layout, shape, "LayoutRight")
    if is_object(layout):
        layout = replace(layout, element_bits=getattr(element, "bits", None), memory="smem")
    return Labelled([name], statement.tokens, layout)


def _names_a_part(label: list[Token], result: Labelled) -> bool:
    """Whether `name:` (the tokens `label`) labels what follows it, `result`, although that is no layout.

    It does if the name is `shape` or `stride`, or if what follows is a call or a layout that could not be evaluated.
    Otherwise the colon may be that of `shape:stride`, as in `N:1`.
    """
    is_spelled_out = any(token.text in (":", "(", "<") for token in result.tokens[1:])
    is_part = re.fullmatch("(?i)shape|strides?", label[-2].text) if len(label) > 1 else None
    return bool(is_part or (is_spelled_out and (failure(result.value) or result.tokens[0].kind == "name")))


def _position(value: Any) -> int:
    """Returns where in the text a failed value's first cause lies, or 0."""
    failed = failure(value)
    return failed.causes[0].position or 0 if failed else 0


def _whole_value(parser: Parser, is_assigned: bool) -> Any:
    """Reads and evaluates an expression. After `=` (`is_assigned`), it may be a Python tuple with no brackets."""
    values = [parser.chain()]
    while is_assigned and not is_object(values[0]) and parser.tokens[parser.at + 1].kind != "end" and parser.take(","):
        values.append(parser.chain())
    return values[0] if len(values) == 1 else tuple(values)


def _label_ends(statement: PastedStatement, parser: Parser) -> list[int]:
    """Returns the token indices at which a statement's value might start, its label having ended.

    They are 0, the index after each leading word, and that after each ":" or "=" outside brackets.
    """
    tokens, starts, only_words, assignments = parser.tokens, [0], True, 0
    is_unpacking = any(token.text == "=" for _, token in statement.outermost()) and tokens[1].kind == "name"
    if (tokens[0].text == "(" and not is_unpacking) or tokens[0].kind == "literal":
        return starts
    for at, token in statement.outermost():
        before, following = tokens[at - 1], tokens[at + 1]
        assignments += token.text == "=" and before.kind == "name"
        if token.text in ("o", "?") or token.kind in ("literal", "directive") or assignments > 1 or at > MAX_LABEL:
            break  # or else code that cannot be read would pass for a label
        is_in_pair = re.match(r"(\)|_?\d+):(\(|_?\d)", f"{before.text}{token.text}{following.text}")
        if is_in_pair and (following.position == token.end or all(each.text != ":" for each in tokens[at + 1 :])):
            break  # or else a whole layout would pass for the label of the next
        only_words &= token.kind == "name" and not parser.vocabulary.find(token.text) and token.text not in parser.names
        is_apart = following.position > token.end and following.text not in (":", "=", "<", "o", "")
        if (only_words and is_apart) or token.text in (":", "="):
            starts.append(at + 1)
    return starts


def _find_objects(parser: Parser, rule: Callable[[], Any], may_start: Callable[[int], bool]) -> Iterator[Labelled]:
    """Scans the parser's tokens for layouts and other objects in the middle of other text, and yields each.

    Where a token looks like the start of one and `may_start(index)` is true, the parsing method `rule` evaluates it.
    """
    tokens, parser.at = parser.tokens, 0
    while parser.next.kind != "end":
        start = parser.at
        if may_start(start) and parser.vocabulary.embedded.match(parser.text, parser.next.position):
            parser.context.roles.clear()
            value = parser.attempt(parser.next, rule)
            is_named = tokens[start - 1].text in ("=", ":") and tokens[start - 2].kind == "name"
            yield Labelled(tokens[start - 2 : start] if is_named else [], tokens[start : parser.at], value)
        parser.at = max(parser.at, start + 1)


def types_in_ir(parser: Parser) -> Iterator[Labelled]:
    """Yields the types that stand anywhere in a line of MLIR, such as `%1 = tt.load %0 : tensor<...>`."""
    types = _find_objects(parser, parser.primary, lambda at: parser.tokens[at].kind == "name")
    return (replace(each, label=[]) for each in types)


def embedded(parser: Parser) -> Iterator[Labelled]:
    """Yields the objects that stand between the words of a sentence, or in a compiler's `[with A=..., B=...]`.

    One that is an argument of a call, or follows an operator, is skipped, since it is only a part of a larger value.
    """

    def stands_free(at: int) -> bool:
        before, first = parser.tokens[at - 1], parser.tokens[at]
        is_call = before.kind == "name" and before.end == first.position and first.text in ("(", "<")
        parser.at += max(first.span, 0) if is_call else 0
        return not is_call and not _joins(before)

    for each in _find_objects(parser, parser.chain, stands_free):
        after = parser.next
        if not failure(each.value) and (
            _joins(after) or after.kind == "number" or (after.text == ")" and not after.span)
        ):
            each.value = Failed((parser.unexpected("the end of the layout"),))
        if is_object(each.value) or failure(each.value):
            yield each


def quoted(parser: Parser, covered: set[int]) -> Iterator[Labelled]:
    """Yields the `shape:stride` layouts that the text only mentions, such as in a call of an unknown function.

    `covered` holds the positions in the text of the tokens whose objects are already listed.
    """
    tokens, parser.is_quoting = parser.tokens, True

    def is_free(at: int) -> bool:
        return tokens[at].position not in covered and tokens[at - 1].text != "o"

    for each in _find_objects(parser, parser.chain, is_free):
        if is_object(each.value) and any(token.text == ":" for token in each.tokens):
            yield each
        else:
            parser.at -= len(each.tokens)  # there may be one further in


def _joins(token: Token) -> bool:
    """Whether a token is an operator, such as `o`, `*` or `+`, or the `>` that closes a template.

    A layout next to one is only a part of a larger expression.
    """
    is_symbol = len(token.text) == 1 and unicodedata.category(token.text) == "Sm" and token.text not in "=|>"
    return is_symbol or token.text in ("o", "O", "x", "*", "/", "^", "@", "·") or (token.text == ">" and token.span < 0)
