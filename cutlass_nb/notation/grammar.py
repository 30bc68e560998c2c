"""Reads a layout as CuTe prints it, or as C++, Python, MLIR or Triton write it. The text is never evaluated.

text       = statement {";" statement}          An assignment names its value, and may also end at "," or a new line.
statement  = [label (":" | "=")] chain
chain      = pair {"o" pair}
pair       = test [":" test | "?" test ":" pair]
test       = shift {("==" | "!=") shift}        and likewise shift ("<<"), sum ("+", "-") and term ("*", "/", "%")
factor     = "-" factor | number | pointer | "(" arguments ")" | "[" arguments "]" | "{" arguments "}" | call
call       = name ["<" arguments ">"] ["::" name] ["(" arguments ")" | "{" arguments "}"]
arguments  = [name "="] chain {"," [name "="] chain}
"""

import operator
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_OFFSET, Layout
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.int_tuples import MAX_DEPTH, MAX_LEAVES
from cutlass_nb.layout.swizzle import ComposedLayout
from cutlass_nb.notation.dialect import Context, Unknown, Vocabulary
from cutlass_nb.notation.tokens import MAX_NESTING, ParseError, Token, tokenize

MAX_LABEL = 40  # tokens

_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_OPERATORS: list[dict[str, Any]] = [  # the loosest first
    {"==": operator.eq, "!=": operator.ne},
    {"<<": lambda value, bits: value << min(bits, 63)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
]
_NOT_OFFSETS = {
    "?": "'?' is a number known only when the kernel runs. Replace it, and any {div=…} after it, with its value.",
    "@": "A stride such as _1@0 is a basis stride: the layout yields coordinates, not offsets. Replace each n@i with n "
    "times the stride of dimension i in memory.",
}


class Parser:
    def __init__(self, text: str, vocabulary: Vocabulary, context: Context) -> None:
        self.text, self.vocabulary, self.context = text, vocabulary, context
        self.tokens = tokenize(text, vocabulary.literals)
        self.at = 0
        self.defined: dict[str, Any] = {}
        context.element_name = None

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    def take(self, *texts: str) -> Token | None:
        """Moves past the next token if it is one of `texts`, or if none are given."""
        token = self.next
        if token.kind == "end" or (texts and token.text not in texts):
            return None
        self.at += 1
        return token

    def unexpected(self, wanted: str) -> ParseError:
        found = "the text ends" if self.next.kind == "end" else f"found {self.next.text[:40]!r}"
        return ParseError(self.text, self.next.position, f"Expected {wanted}, but {found}.")

    @contextmanager
    def blaming(self, token: Token) -> Iterator[None]:
        """Points any error at `token`."""
        try:
            yield
        except ParseError:
            raise
        except Error as error:
            raise ParseError(self.text, token.position, str(error)) from None

    def known(self, value: Any) -> Any:
        """`value`, once it is sure to hold no unknown name."""
        if isinstance(value, Unknown):
            raise ParseError(self.text, value.position, self.vocabulary.complaint(value))
        return tuple(map(self.known, value)) if isinstance(value, tuple) else value

    def statements(self) -> Any:
        value = self.statement()
        while self.next.kind != "end":
            value = self.statement()
        return self.known(value)

    def statement(self) -> Any:
        """Tries each place at which a label could end. If all fail, reports the attempt that got furthest."""
        start, failures = self.at, []
        for at in self.after_labels():
            label, self.at = self.tokens[start:at], at
            try:
                value = self.chain()
                if not (label and isinstance(value, Unknown) and value.is_type):
                    self.known(value)
                declares = self.next.kind == "name" and self.tokens[self.at + 1].text == ";"
                if declares or (label and label[0].text == "typedef"):
                    label = [*label, self.next]
                    self.take()
                is_code = self.tokens[at].kind == "name" or not isinstance(value, Layout)
                ended = is_code and label and label[-1].text == "=" and self.another_follows()
                while self.take(":", ",", ".", "&"):  # print_tensor ends its heading with a colon
                    pass
                if not (ended or self.take(";") or self.next.kind == "end"):
                    raise self.unexpected("the end of the layout (give one at a time)")
            except ParseError as error:
                failures.append(error)
                continue
            if label and label[-1].text == ":" and isinstance(value, int | tuple) and self.tokens[at].kind != "name":
                continue  # N:1 has an unknown size, and not a label
            while self.take(";"):
                pass
            self.defined.update((token.text, value) for token in [t for t in label if t.kind == "name"][-1:])
            return value
        for before, token in pairwise([self.tokens[-1], *self.tokens[start:]]):
            is_choice = token.text == "?" and (before.kind in ("name", "number") or before.text == ")")
            if token.text in _NOT_OFFSETS and not is_choice:
                raise ParseError(self.text, token.position, _NOT_OFFSETS[token.text])
        raise max(failures[::-1], key=lambda error: error.position)

    def another_follows(self) -> bool:
        """Whether a statement starts here though no ";" came first: `, name = …`, or a name on a new line."""
        if self.next.text == ",":
            return [token.text for token in self.tokens[self.at + 2 : self.at + 3]] in (["="], [":"])
        return self.next.kind == "name" and "\n" in self.text[self.tokens[self.at - 1].position : self.next.position]

    def after_labels(self) -> list[int]:
        """Where the value may start: at once, after any of the leading words, or after a top-level ":" or "="."""
        starts, only_words, assignments = [self.at], True, 0
        if self.next.text == "(" or self.next.kind in ("number", "literal"):
            return starts
        for at, token in enumerate(self.tokens[self.at : -1][:MAX_LABEL], self.at):
            following = self.tokens[at + 1]
            assignments += token.text == "=" and not token.depth and self.tokens[at - 1].kind == "name"
            if token.text in ("o", ";", "?") or token.kind == "literal" or assignments > 1:
                break  # or else code that we cannot read would pass for a label
            only_words &= token.kind == "name" and not self.vocabulary.find(token.text)
            apart = following.position > token.position + len(token.text) and following.text not in ":=<;o"
            if (only_words and apart) or (token.text in ":=" and not token.depth):
                starts.append(at + 1)
            if token.text == ":" and re.match(r"(\)|_?\d+):(\(|_?\d)", f"{self.tokens[at - 1].text}:{following.text}"):
                break  # or else a whole layout would pass for the label of the next
        return starts

    def chain(self) -> Any:
        first, parts = self.next, [self.pair()]
        while self.take("o"):
            parts.append(self.pair())
        with self.blaming(first):
            return parts[0] if len(parts) == 1 else self.vocabulary.definitions[" o "].function(*map(self.known, parts))

    def pair(self) -> Any:
        shape = self.arithmetic()
        while mark := self.take("?"):
            condition, if_true = self.integer(shape, mark), self.arithmetic()
            if not self.take(":"):
                raise self.unexpected("':'")
            shape = self.arithmetic()
            if condition:
                while self.take("?") and (self.arithmetic(), self.take(":")):  # the choices that are not reached
                    self.arithmetic()
                return if_true
        if isinstance(shape, Layout) or not (colon := self.take(":")):
            return shape
        shape = self.known(shape)
        with self.blaming(colon):
            return CuteLayout(shape, self.known(self.arithmetic()))

    def arithmetic(self, loosest: int = 0) -> Any:
        value = self.factor()
        for level in reversed(range(loosest, len(_OPERATORS))):
            while symbol := self.take(*_OPERATORS[level]):
                left, right = self.integer(value, symbol), self.integer(self.arithmetic(level + 1), symbol)
                if symbol.text in ("/", "%", "<<") and (left < 0 or right < (symbol.text != "<<")):
                    raise ParseError(self.text, symbol.position, "Only positive numbers can be divided or shifted.")
                value = self.integer(int(_OPERATORS[level][symbol.text](left, right)), symbol)
        return value

    def integer(self, value: Any, token: Token) -> int:
        while isinstance(value, tuple) and len(value) == 1:  # brackets that only group
            value = value[0]
        if not isinstance(self.known(value), int) or abs(value) > MAX_OFFSET:
            raise ParseError(self.text, token.position, "Expected a whole number of at most 2^62 here.")
        return value

    def factor(self) -> Any:
        token = self.next
        if self.take("-"):
            return -self.integer(self.factor() if self.next.text != "-" else None, token)
        if self.take("(", "[", "{"):
            first = self.at
            values, named = self.arguments(token)
            if len(values) == 1 and isinstance(values[0], dict | ComposedLayout):
                return values[0]
            inside = [each for each in self.tokens[first : self.at - 1] if each.text != "-"]
            is_tuple = token.text != "(" or len(values) != 1 or inside[-1].text == ","
            if not is_tuple and isinstance(values[0], int) and (len(inside) > 1 or inside[0].kind == "name"):
                return values[0]  # (4 + 4) is a number, but CuTe prints a tuple of one as (8)
            return named or values
        if token.kind not in ("number", "literal", "name"):
            raise self.unexpected("a number, a bracket or a name")
        self.take()
        with self.blaming(token):
            if token.kind == "number":
                if self.take("{") and not self.take("}"):  # _8{} is a value of the type _8
                    raise self.unexpected("'}'")
                digits = token.text.removeprefix("cute::").rstrip("uUlL").replace("_m", "-").lstrip("_")
                if re.match(r"0\d", digits):
                    raise Error("Write numbers in decimal, with no leading zero and no comma between thousands.")
                return self.integer(int(digits, 16 if "x" in digits else 10) if len(digits) < 30 else None, token)
            return self.call(token) if token.kind == "name" else self.literal(token.text)

    def literal(self, text: str) -> Any:
        return next(read(text) for pattern, read in self.vocabulary.literals.items() if re.fullmatch(pattern, text))

    def call(self, name: Token) -> Any:
        if name.text in self.defined:
            if (opening := self.take("(", "{")) and any(self.arguments(opening)):
                raise Error(f"{name.text} takes no arguments.")
            return self.defined[name.text]
        if not (definition := self.vocabulary.find(name.text)):
            unknown = Unknown(name.text, name.position, called=self.next.text in ("<", "("))
            if opening := self.take("{"):
                self.arguments(opening)
            return self.known(unknown) if unknown.called else unknown

        template = self.arguments(opening)[0] if (opening := self.take("<")) else ()
        self.take("::", ".")
        member = self.take("::value", "::type", "::packed", "packed")
        values, named = self.arguments(opening) if (opening := self.take("(", "{")) else ((), {})
        if member and member.text.endswith("packed"):
            values, named = (), {"extent": values[0] if len(values) == 1 else values}
        if not definition.takes_types:
            self.known((template, values, tuple(named.values())))
        return definition.call(name.text, template, values, named, self.context)

    def arguments(self, opening: Token) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values, named = [], {}
        closing = _CLOSING[opening.text]
        while not self.take(closing):
            if self.next.kind == "name" and self.tokens[self.at + 1].text == "=":
                if (keyword := self.next.text) in named:
                    raise ParseError(self.text, self.next.position, f"{keyword} is given twice.")
                self.at += 2
                named[keyword] = self.chain()
            else:
                values.append(self.chain())
            if self.next.text != closing and not self.take(","):
                raise self.unexpected(f"',' or {closing!r}")
        if _weight(tuple(values)) > MAX_LEAVES * 2:
            reason = f"A tuple may hold {MAX_LEAVES} integers, nested {MAX_DEPTH} deep, and no more."
            raise ParseError(self.text, opening.position, reason)
        return tuple(values), named


def _weight(value: Any, depth: int = 0) -> int:
    """How many values and brackets a value holds, which names defined in terms of each other could make enormous."""
    if depth > MAX_NESTING:
        return MAX_OFFSET
    return 1 + sum(_weight(part, depth + 1) for part in value) if isinstance(value, tuple) else 1
