"""Works out the value of one expression of C++, Python, MLIR or CuTe's print. The text is never run.

    chain      = pair {"o" pair}
    pair       = choice [":" unary]
    choice     = binary ["?" choice ":" choice | "if" binary "else" choice]
    binary     = unary {operator unary}          with the operators and precedence of C++, and Python's // and **
    unary      = ("-" | "!") unary | primary {"@" number | "." call | "(" arguments ")" | "[" arguments "]"}
    primary    = number | "?" | literal | "(" arguments ")" | "[" arguments "]" | "{" arguments "}" | call
    call       = name ["<" arguments ">"] ["(" arguments ")" | "{" arguments "}"]
    arguments  = [name "="] chain {"," [name "="] chain}

What names mean, and what `:`, `o` and calling a layout do, is up to the dialects. A syntax error outside all brackets
raises `ParseError`. Any other fault gives the value `Failed`.
"""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_OFFSET
from cutlass_nb.layout.coordinates import Basis
from cutlass_nb.layout.int_tuples import MAX_DEPTH, MAX_LEAVES
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle
from cutlass_nb.notation.dialect import Context, Failed, Unknown, Vocabulary, failure, type_bits, unqualified
from cutlass_nb.notation.tokens import CLOSING, MAX_NESTING, ParseError, Token

_LEVELS: list[dict[str, Any]] = [  # the binary operators, from the lowest precedence to the highest
    {"||": lambda a, b: bool(a or b), "or": lambda a, b: a or b},
    {"&&": lambda a, b: bool(a and b), "and": lambda a, b: a and b},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda value, bits: value << min(bits, 63), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "//": operator.floordiv, "%": operator.mod},
    {"**": lambda base, power: base ** min(power, 64)},
]
_REMARK = re.compile(r"-.*[^\W\d_]")  # words after a dash
_SLICE = re.compile(r"\[ *(-?\d{1,3})? *: *(-?\d{1,3})? *(?:: *(-?[1-9])? *)?\]")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}
_PYTHON_PRECEDENCE = _PRECEDENCE | dict.fromkeys([*_LEVELS[5], *_LEVELS[6]], 2) | {"|": 3, "^": 4, "&": 5}


class Bracketed(tuple):
    """A number in parentheses, which is ambiguous: a one-element tuple in CuTe's `(8):(1)`, a number in arithmetic."""


@dataclass(frozen=True)
class Binding:
    """The value that an earlier statement gave to a name. `extent_used` says if it depends on `parse`'s `extent`."""

    value: Any
    extent_used: bool = False
    declared: bool = False  # a C++ declaration, which ends with its block
    is_alias: bool = False  # `using Element = half_t;`, as against a pointer or an array of such elements


@dataclass(frozen=True)
class Struct:
    """A struct in the text. `members(*template_arguments)` reads its body, and returns the names that it defines."""

    members: Callable[..., Mapping[str, Binding]]
    arguments: tuple = ()


def is_object(value: Any) -> bool:
    """Whether a value is something to show, such as a layout or a tiled copy, and not a number, a tuple or a type."""
    is_part = isinstance(value, int | tuple | str | dict | None | Unknown | Failed | Struct | Basis)
    return not is_part and not getattr(value, "is_part", False)


class Parser:
    """Reads an expression from `tokens`, starting at index `at`. `names` holds what earlier statements defined."""

    def __init__(
        self, text: str, tokens: list[Token], vocabulary: Vocabulary, context: Context, names: Mapping[str, Binding]
    ) -> None:
        self.text, self.vocabulary, self.context, self.names = text, vocabulary, context, names
        end = tokens[-1].end if tokens else 0
        self.tokens = [*tokens, *[Token("end", "", end, end)] * 2]
        self.at = self.depth = 0
        self.has_skipped = False  # whether an argument had a syntax error
        self.is_quoting = False  # whether a layout may be an operand, since it is only to be listed
        self.used: list[Any] = []  # the values of the earlier statements that the expression refers to

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    def take(self, *texts: str) -> Token | None:
        """Moves past the next token and returns it, if it is one of `texts` or if none are given."""
        token = self.next
        if token.kind == "end" or (texts and token.text not in texts):
            return None
        self.at += 1
        return token

    def unexpected(self, wanted: str) -> ParseError:
        found = "the text ends" if self.next.kind == "end" else f"found {self.next.text[:40]!r}"
        return ParseError(f"Expected {wanted}, but {found}.", self.text, self.next.position)

    def attempt(self, token: Token, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns `function(*arguments)`; or, if that raises, a `Failed` whose error points at `token`."""
        try:
            return function(*arguments)
        except Error as error:
            located = error if isinstance(error, ParseError) else ParseError(str(error))
            if located.text != self.text:
                located.text, located.position = self.text, token.position
            return Failed((located,))

    def operate(self, token: Token, name: str, *operands: Any) -> Any:
        """Applies an operator that a dialect defines, and returns its result or a `Failed` that points at `token`.

        `name` is its key in the vocabulary, spaces included: " o " composes, " : " joins a shape and a stride, " of "
        calls and " at " subscripts.
        """
        return self.attempt(token, self.vocabulary.definitions[name].call, name, (), operands, {}, self.context)

    def chain(self) -> Any:
        """Reads and evaluates a whole expression: one value, or several that are composed with `o`."""
        first, parts = self.next, [self.pair()]
        while self.take("o"):
            parts.append(self.pair())
        return parts[0] if len(parts) == 1 else self.operate(first, " o ", *parts)

    def pair(self) -> Any:
        """Reads and evaluates `shape:stride`, or a value with no colon after it."""
        shape = self.choice()
        if is_object(shape) or not (colon := self.take(":")):
            return shape
        layout, symbol = self.operate(colon, " : ", shape, stride := self.unary()), self.operator()
        is_dash = isinstance(stride, tuple) and _REMARK.match(self.text, self.next.position)
        if symbol in ("+", "-", "*", "/", "%", "<<", ">>", "**", "^", "&") and not (is_dash or self.is_quoting):
            advice = "Put arithmetic in brackets, as in 8:(4*2), or call logical_divide or logical_product."
            reason = f"{self.next.text!r} after a shape and a stride is ambiguous. {advice}"
            raise ParseError(reason, self.text, self.next.position)
        self.skip_comment()
        return layout

    def choice(self) -> Any:
        """Reads `condition ? a : b`, or Python's `a if condition else b`. Only the branch that is chosen may fail."""
        first = self.binary()
        if not (mark := self.take("?", "if")):
            return first
        second = self.nested(self.choice)
        if not self.take(separator := ":" if mark.text == "?" else "else"):
            raise self.unexpected(repr(separator))
        condition, if_true = (first, second) if mark.text == "?" else (second, first)
        if_false, condition = self.nested(self.choice), self.attempt(mark, integer, condition)
        return condition if isinstance(condition, Failed) else if_true if condition else if_false

    def nested(self, rule: Callable[..., Any], *arguments: Any) -> Any:
        """Calls the parsing method `rule` one level deeper, and returns its value. Raises beyond `MAX_NESTING`."""
        if self.depth > MAX_NESTING:
            reason = f"Expected a whole number before the limit of {MAX_NESTING} nested operators."
            raise ParseError(reason, self.text, self.next.position)
        self.depth += 1
        try:
            return rule(*arguments)
        finally:
            self.depth -= 1

    def operator(self) -> str | None:
        """Returns the next token's text if it is a binary operator, or None. The `*` of a type, `T*`, is not one."""
        token, following = self.next, self.tokens[self.at + 1]
        if token.text not in _PRECEDENCE or token.span or following.span < 0 or following.text in ("", ","):
            return None
        return ">>" if token.text == following.text == ">" else token.text

    def skip_comment(self) -> None:
        """Skips the rest of the line if `//` comes next. It is called where that cannot be Python's division."""
        if self.take("//"):
            while not self.next.starts_line and self.take():
                pass

    def binary(self, loosest: int = 0) -> Any:
        """Reads and evaluates operands joined by binary operators whose precedence is at least `loosest`."""
        value = self.unary()
        precedence = _PYTHON_PRECEDENCE if self.context.is_python else _PRECEDENCE
        while (symbol := self.operator()) and (level := precedence[symbol]) >= loosest:
            if symbol == "//" and (is_object(value) or (isinstance(value, tuple) and len(value) > 1)):
                self.skip_comment()
                continue
            token, self.at = self.next, self.at + 1 + (symbol == ">>")
            right = self.nested(self.binary, level + (symbol != "**"))
            is_repeat = symbol == "*" and tuple in (type(value), type(right))
            if is_repeat or (symbol == "+" and type(value) is type(right) is tuple):
                value = self.attempt(token, self.joined, value, right, is_repeat)
            elif symbol == "/" and self.context.is_python and self.attempt(token, _arithmetic, "%", value, right) != 0:
                reason = (
                    "In Python, this / leaves a fraction, and only whole numbers are read. Use // or cute.ceil_div."
                )
                value = failure((value, right)) or Failed((ParseError(reason, self.text, token.position),))
            else:
                value = self.attempt(token, _arithmetic, symbol, value, right)
        return value

    def joined(self, left: Any, right: Any, is_repeat: bool) -> Any:
        """Returns Python's `left + right` for two tuples or, if `is_repeat`, `left * right` for a tuple and a count."""
        if not self.context.is_python:
            raise Error("+ and * join tuples in Python, and work on their parts in C++. Write the tuple out.")
        if not is_repeat:
            return _limited(left + right)
        parts, count = (left, integer(right)) if type(left) is tuple else (right, integer(left))
        return failure(count) or _limited(parts * min(count, 2 * MAX_LEAVES))

    def unary(self) -> Any:
        """Reads and evaluates one operand, with any sign before it and any members, calls or subscripts after it."""
        if sign := self.take("-", "!", "not"):
            operand = self.nested(self.binary, _PRECEDENCE[{"-": "**", "!": "**", "not": "|"}[sign.text]])
            return self.attempt(sign, _arithmetic, "-" if sign.text == "-" else "==", 0, operand)
        value = self.primary()
        while True:
            token, following = self.next, self.tokens[self.at + 1]
            touches = token.position <= self.tokens[self.at - 1].end
            is_joined = (touches or token.starts_line) and not self.text.startswith(". ", token.position)
            if token.text == "@" and following.kind == "number":
                self.take()
                value = self.attempt(token, _along_axis, value, self.primary())
            elif token.text.startswith("::") and token.kind == "name":
                value = self.members(value, re.findall(r"\w+", token.text), self.take() or token)
            elif token.text in (".", "::") and following.kind == "name" and is_joined:
                self.at += 2
                value = self.members(value, re.findall(r"\w+", following.text), following)
            elif isinstance(value, tuple) and (bounds := _SLICE.match(self.text, token.position)):
                self.at += max(token.span, 0) + 1
                value = value[slice(*(int(bound) if bound else None for bound in bounds.groups()))]
            elif token.span > 0 and token.text in "([{" and not self.is_remark(value, touches):
                values, named = self.arguments()
                value = self.called(token, value, values, named)
            elif token.text in ("*", "&", "&&") and not self.operator():
                self.take()
                value = replace(value, is_pointer=True) if isinstance(value, Unknown) and token.text == "*" else value
            else:
                return value

    def is_remark(self, value: Any, touches: bool) -> bool:
        """Whether the next bracket opens a human's aside after `value`, as in `8:1 (a row)`, and not arguments.

        `touches` says that no space comes before the bracket.
        """
        before, is_stride = self.tokens[self.at - 1], isinstance(value, tuple) and self.next.text == "("
        return self.next.span > 1 and (before.kind == "number" or before.text == ")") and (is_stride or not touches)

    def called(self, bracket: Token, value: Any, values: tuple, named: dict[str, Any]) -> Any:
        """Returns `value(*values, **named)`, or `value[values]` if the opening `bracket` is `[`.

        With no arguments, as in `SmemLayout{}`, it returns `value` itself.
        """
        if not (values or named):
            return value
        if isinstance(value, Unknown):
            is_cast = value.is_dynamic and len(values) == 1
            return values[0] if is_cast else Failed((replace(value, called=bracket.text != "["),))
        return self.operate(bracket, " at " if bracket.text == "[" else " of ", value, *values, *named.values())

    def primary(self) -> Any:
        token = self.next
        if token.text in ("(", "[", "{"):
            return self.group()
        if token.kind not in ("number", "literal", "name", "conflict") and token.text != "?":
            raise self.unexpected("a number, a bracket or a name")
        self.take()
        if token.kind == "conflict":
            return Failed((depends_on_condition(token.text, self.text, token.position),))
        if token.kind == "number":
            return self.attempt(token, _number, token.text)
        if token.kind == "literal":
            literals = self.vocabulary.literals.items()
            reads = (read for pattern, read in literals if re.fullmatch(pattern, token.text, re.VERBOSE | re.DOTALL))
            return self.attempt(token, next(reads), token.text)
        if token.text == "?":
            notes = self.text[token.end : self.skip_brackets("{")]
            divisor = re.search(r"div *= *([1-9]\d{0,17})", notes)
            return Unknown("?", token.position, divisor=int(divisor[1]) if divisor else 1)
        return self.name(token)

    def skip_brackets(self, *openings: str) -> int:
        """Skips a bracketed group for each of `openings` in turn, such as "<" then "(", if that comes next.

        Returns the position in the text after the last token that was passed.
        """
        for opening in openings:
            self.at += self.next.span + 1 if self.next.text == opening and self.next.span > 0 else 0
        return self.tokens[self.at - 1].end

    def group(self) -> Any:
        """Reads the next pair of brackets, and returns the value of the tuple, grouped expression or C-style cast."""
        opening, first = self.next, self.at + 1
        values, named = self.arguments()
        inside = [token for token in self.tokens[first : self.at - 1] if token.text != "-"]
        if len(values) != 1 or named or not inside or inside[-1].text == "," or inside[0].text == "*":
            return named or values
        (value,) = values
        if isinstance(value, dict | ComposedLayout | Swizzle):
            return value
        if opening.text != "(":
            return values
        is_cast = isinstance(value, Unknown) and (value.bits or inside[-1].text == "*")
        if is_cast and (self.next.kind in ("name", "number") or self.next.text in ("(", "-")):
            operand = self.nested(self.unary)
            return value if inside[-1].text == "*" else operand
        texts = [token.text for token in inside]
        is_printed_leaf = texts[0] == "?" or "@" in texts or [token.kind for token in inside] == ["number"]
        if isinstance(value, int | Unknown | Failed):
            return Bracketed(values) if is_printed_leaf else value
        is_printed = texts[0] == "(" and self.tokens[first].span == self.at - first - 2
        return value if isinstance(value, tuple) and not is_printed else values

    def name(self, token: Token) -> Any:
        """Returns the value of the name `token`, after reading any arguments that follow it.

        It is looked up in the text's own definitions, then in the user's `values`, then in the dialects. A name that
        none of them has gives an `Unknown`.
        """
        has_template = self.next.text == "<" and self.next.span > 0
        has_arguments = has_template or (self.next.text == "(" and self.next.span > 1)
        definition, parts = self.vocabulary.find(token.text), re.split(r"\s*(::|\.)\s*", token.text)
        for count in range(len(parts), 0, -2):
            if not (binding := self.lookup("".join(parts[:count]))):
                continue
            value = binding.value
            takes_them = isinstance(value, Struct) or count < len(parts) or (is_object(value) and not has_template)
            if definition and has_arguments and not takes_them:
                break  # a variable called `size` or `Shape` does not hide CuTe's
            self.context.extent_used |= binding.extent_used
            self.used.append(value)
            if isinstance(value, Struct) and has_template and count == len(parts):
                return replace(value, arguments=self.arguments()[0])
            value = replace(value, position=token.position) if isinstance(value, Unknown) else value
            return self.members(value, parts[count + 1 :: 2], token)
        if definition and (has_arguments or self.next.text in ("(", "{") or not definition.needs_arguments):
            return self.call(token, definition, token.text)
        if not definition and parts[0] and len(parts) > 2 and self.vocabulary.find(parts[-1], member=True):
            owner = "".join(parts[:-2])
            return self.members(Unknown(owner, token.position, bits=type_bits(owner)), parts[-1:], token)
        self.skip_brackets("<")
        return Unknown(
            token.text, token.position, called=has_template or "layout::" in token.text, bits=type_bits(token.text)
        )

    def lookup(self, name: str) -> Binding | None:
        """Returns what the text has defined a name as or, if that has no value, what the user's `values` give it."""
        binding = self.names.get(name)
        if not binding or (failure(binding.value) and not getattr(binding.value, "bits", None)):
            for key in (name, unqualified(name)):
                if key in self.context.values:
                    return Binding(self.context.values[key])
        return binding

    def call(self, token: Token, definition: Any, name: str, *owner: Any) -> Any:
        """Reads the arguments that follow a name, and returns the result of calling its definition with them.

        For a member function, `owner` is the object, which is passed as the first argument.
        """
        template = self.arguments()[0] if self.next.text == "<" else ()
        values, named = self.arguments() if self.next.text in ("(", "{") else ((), {})
        return self.attempt(token, definition.call, name, template, (*owner, *values), named, self.context)

    def members(self, value: Any, names: list[str], token: Token) -> Any:
        """Evaluates a chain of member accesses: `value.a.b` or `value::a::b`, if `names` is ["a", "b"].

        Any arguments that come next in the text are read and passed to the last member. Errors point at `token`.
        """
        for index, name in enumerate(names, 1):
            definition, is_last = self.vocabulary.find(name, member=True), index == len(names)
            is_applied = definition and (getattr(value, "bits", None) or (is_last and self.next.text == "("))
            if isinstance(value, Struct):
                found = self.attempt(token, value.members, *value.arguments)
                missing = Binding(Unknown(name, token.position))
                value = found if isinstance(found, Failed) else found.get(name, missing).value
            elif isinstance(value, Unknown) and not (value.called or is_applied or name in ("value", "type")):
                whole = f"{value.name}{'.' if '.' in token.text else '::'}{name}"
                given = self.lookup(whole)
                value = given.value if given else Unknown(whole, token.position, bits=type_bits(whole))
            elif definition and is_last:
                value = self.call(token, definition, name, value)
            elif definition:
                value = self.attempt(token, definition.call, name, (), (value,), {}, self.context)
            else:
                self.skip_brackets(*["<", "("] * is_last)
                value = failure(value) or Failed((Unknown(name, token.position, called=True),))
        return value

    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Reads the bracketed list that comes next, and returns its positional values and its keyword values.

        An argument with a syntax error has the value `Failed`.
        """
        opening, end = self.next, self.at + self.next.span
        values, named, closing = list[Any](), {}, CLOSING[opening.text]
        self.at += 1
        while not (self.at == end or not opening.span) or not self.take(closing):
            start, keyword = self.at, None
            if self.next.kind == "name" and self.tokens[self.at + 1].text == "=":
                keyword, self.at = self.next.text, self.at + 2
            is_unpacked = opening.text != "<" and self.next.text == "*" and self.take()
            try:
                if keyword in named:
                    raise ParseError(f"{keyword} is given twice.", self.text, self.tokens[start].position)
                value = self.nested(self.chain)
                if self.next.text not in (closing, ",") or (opening.span and self.at > end):
                    raise self.unexpected(f"',' or {closing!r}")
            except ParseError as error:
                if not opening.span:
                    raise
                value, self.at, self.has_skipped = Failed((error,)), start, True
                while self.at < end and self.next.text != ",":
                    self.at += max(self.next.span, 0) + 1
            if keyword:
                named[keyword] = value
            else:
                values += (
                    value if is_unpacked and isinstance(value, tuple) else [(is_unpacked and failure(value)) or value]
                )
            if not self.take(",") and opening.span and self.at != end:
                raise self.unexpected(f"',' or {closing!r}")
        checked = self.attempt(opening, _limited, tuple(values))
        return ((checked,), {}) if isinstance(checked, Failed) else (checked, named)


def depends_on_condition(name: str, text: str, position: int) -> ParseError:
    """Returns the error for a name whose value depends on which branch of an `if` or `#if` is taken."""
    advice = "Keep one branch, or give a value for what an #if tests, such as __CUDA_ARCH__."
    return ParseError(f"The value of {name!r} depends on a condition or a loop. {advice}", text, position)


def integer(value: Any) -> Any:
    """Returns `value` as an integer, unwrapping a one-element tuple, or raises `Error` if it is none or exceeds 2^62.

    For a value that is unknown or has failed, it returns `Failed`.
    """
    while isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if not failure(value) and (not isinstance(value, int) or abs(value) > MAX_OFFSET):
        raise Error("Expected a whole number of at most 2^62 here.")
    return failure(value) or value


def _number(word: str) -> int:
    """Returns the value of an integer literal, such as `64u`, `0x40`, `1'024`, or CuTe's `_64` and `_m1`."""
    digits = word.removeprefix("cute::").rstrip("uUlL").replace("_m", "-").replace("_", "").replace("'", "")
    if re.match(r"-?0\d", digits):
        raise Error("Write numbers in decimal, with no leading zero and no comma between thousands.")
    return integer(int(digits, 0) if len(digits) < 30 else None)


def _arithmetic(symbol: str, left: Any, right: Any) -> Any:
    """Returns `left symbol right` for integers, for a pointer plus a count, or for a multiple of a basis stride."""
    if isinstance(left, int) and symbol in ("&&", "and", "||", "or") and bool(left) == (symbol in ("||", "or")):
        return left if symbol.isalpha() else int(bool(left))
    if symbol == "+" and getattr(left, "is_pointer", False):
        return left if isinstance(left, Unknown) else left.advanced(right)
    if failed := failure((left, right)):
        return failed
    if symbol in "*-" and isinstance(right, Basis) and isinstance(left, int) and (symbol == "*" or not left):
        return replace(right, scale=right.scale * (left if symbol == "*" else -1))
    if symbol == "*" and isinstance(left, Basis) and isinstance(right, int):
        return replace(left, scale=left.scale * right)
    if symbol in ("==", "!=") and isinstance(left, str) and isinstance(right, str):
        return int((left == right) == (symbol == "=="))
    if is_object(left) or is_object(right):
        raise Error(f"{symbol!r} works on numbers. For layouts, call logical_divide, logical_product or composition.")
    left, right = integer(left), integer(right)
    if symbol in ("/", "//", "%", "<<", ">>", "**") and (left < 0 or right < (symbol in "//%")):
        raise Error("Only positive numbers can be divided, shifted or raised to a power.")
    return integer(int(_LEVELS[_PRECEDENCE[symbol]][symbol](left, right)))


def _along_axis(value: Any, axis: Any) -> Any:
    """Returns the basis stride `value@axis`. In `1@0@2`, as CuTe prints it, the last axis is the outermost."""
    if isinstance(value, Basis) or (isinstance(value, Unknown) and value.name == "?"):
        return replace(value, axis=(axis, *value.axis))
    return failure((value, axis)) or Basis(integer(value), (axis,))


def _limited(values: tuple) -> tuple:
    """Returns a tuple unchanged, or raises `Error` if it is too large or too deeply nested."""
    if _node_count(values) > MAX_LEAVES * 2:
        raise Error(f"A tuple may hold {MAX_LEAVES} integers, nested {MAX_DEPTH} deep, and no more.")
    return values


def _node_count(value: Any, depth: int = 0) -> int:
    """Counts the values and tuples in a nested value, to limit definitions like `b = (a, a)` that double its size."""
    if depth > MAX_NESTING:
        return MAX_OFFSET
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    return 1 + sum(_node_count(part, depth + 1) for part in parts)
