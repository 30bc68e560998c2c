"""Evaluates pasted text statement by statement, tracks the names that it defines, and lists the layouts in it."""

import functools
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.notation.dialect import Context, Failed, Unknown, Vocabulary, failure, type_bits
from cutlass_nb.notation.grammar import Binding, Parser, Struct, depends_on_condition, is_object
from cutlass_nb.notation.statements import (
    BLOCK_WORDS,
    CONTROL_WORDS,
    Labelled,
    PastedStatement,
    embedded,
    evaluate,
    quoted,
    shared_array,
    split,
    types_in_ir,
)
from cutlass_nb.notation.tokens import MAX_TEXT, ParseError, Preprocessor, Token, pair_brackets, scan

# In a statement that cannot be read, these are signs that it was meant to give a layout.
_MEANT_AS_LAYOUT = re.compile(
    r"[lL]ayout\w*\s*[<({]|Swizzle\s*<|\bSw?<|[)\d?}]\s*:\s*\(|^_?\d+:_?-?\d|\so\s|_(?:divide|product|inverse|atom)\b"
    r"|\b(?:composition|complement|coalesce|tile_to_shape|local_\w+|make_tensor|make_tiled_\w+|Tiled\w+|\w+_Atom)\b"
)
_IMPORT = re.compile(r"using namespace |using [\w:]+$|import [\w.]+(?: as \w+)?$|from [\w.]+ import ")
_NOT_A_LAYOUT = re.compile(
    r"(?:\w*assert\w*|\w*ASSERT\w*|@|(?:\w+ )*(?:int|bool|size_t|\w*int\d+_t|dim3|void|__global__))\b"
    r"|[^=(]*=\s*(?:cute(?:::|\.))?(?:co)?(?:size|rank|shape|stride|get)\w*\s*[<(]"
)
_POINTER_OR_ARRAY = re.compile(r"[^=]*?([\w:]+)(?: const)?(?: *\* *(?:__restrict__ )?(\w+) *(?:=|$)| (\w+) *\[)")
_IS_IR = re.compile(r"(?s)(?=:|->|(?:.*[ (])?%\w|.*\.func ).*(?:\btensor|!\w+\.(?!tile)\w+)<")
_NOT_AN_ELEMENT = re.compile(r"(?i)acc(?!ess)|ind[ei]|idx|compute|scale|size|offset|vec|copy|access|pack|coord|bar")


@dataclass
class Entry:
    """A layout or other object in the pasted text, or a statement that was meant to give one and failed."""

    name: str
    tokens: list[Token]
    value: Any
    extent_used: bool = False
    element_bits: int | None = None  # from an alias such as `using Element = int8_t;`
    call: tuple[str, tuple] | None = None  # the name and arguments of the operation of the algebra that made it
    stands_alone: bool = False  # a print or a line of a log, and no part of a program
    in_branch: bool = False  # inside an `if`, a loop or an undecided `#if`
    spelling: str = ""  # its source text


@dataclass
class Scope:
    """The names defined in a block of C++, an indented block of Python, or a branch of the preprocessor."""

    opener: str  # "{", ":" or "#"
    is_branch: bool = False
    indent: int = 0
    names: dict[str, Binding] = field(default_factory=dict)


class Script:
    """Pasted text, evaluated from top to bottom when this is constructed.

    `entries` lists the layouts and other objects in it, and `result` is the last that it defines or prints. A text that
    has no object, such as a tuple, has the value of its last statement as its only entry. `is_clean` says whether every
    statement was understood.
    """

    def __init__(self, text: str, vocabulary: Vocabulary, context: Context) -> None:
        self.text, self.vocabulary, self.context = text, vocabulary, context
        self.scopes = [Scope("")]
        self.entries: list[Entry] = []
        self.is_clean, self.budget = True, 2 * MAX_TEXT
        context.is_python = bool(re.search(r"\b(?:cute|cutlass|self|(?:tt)?gl)\.(?!h\b|hpp\b)\w", text))
        tokens = scan(text, vocabulary.literals)
        self.comments = [token for token in tokens if token.kind == "comment"]
        tokens = Preprocessor(text, self.decide).run(tokens)
        pair_brackets(text, tokens, vocabulary.find)
        nothing = Failed((ParseError("Expected a layout, but the text ends.", text, len(text.rstrip())),))
        self.result = self.last = Entry("", [], nothing)
        context.element_name = None
        self.run(list(split(text, tokens)))
        self.has_objects = bool(self.entries) or self.join_shape_and_stride()
        if not self.has_objects:
            self.add(self.last)
        covered = {token.position for entry in self.entries if is_object(entry.value) for token in entry.tokens}
        mentions = (
            quoted(Parser(text, tokens, vocabulary, context, {}), covered) if re.search(r"\) *: *\(", text) else ()
        )
        self.entries += [Entry("", each.tokens, each.value) for each in mentions]
        self.entries.sort(key=lambda entry: entry.tokens[0].position if entry.tokens else 0)

    @property
    def names(self) -> Mapping[str, Binding]:
        return ChainMap(*(scope.names for scope in reversed(self.scopes)))

    def parser(self, tokens: list[Token]) -> Parser:
        self.budget -= len(tokens)
        if self.budget < 0:
            raise Error("The structs in this text are instantiated too often. Paste only the one that you need.")
        return Parser(self.text, tokens, self.vocabulary, self.context, self.names)

    def decide(self, condition: list[Token]) -> bool | None:
        """Returns whether the condition of an `#if` holds, or None if neither the text nor the user's values say."""
        pair_brackets(self.text, condition, lambda name: False)
        parser = self.parser(condition)
        value = parser.attempt(parser.next, parser.choice)
        return bool(value) if isinstance(value, int) and parser.next.kind == "end" else None

    def source(self, tokens: list[Token]) -> str:
        return self.text[tokens[0].position : tokens[-1].end] if tokens else ""

    def run(self, statements: list[PastedStatement]) -> None:
        """Reads statements, opening and closing a scope for each block."""
        for index, statement in enumerate(statements):
            tokens = statement.tokens
            first, indent = tokens[0].text if tokens else "", self.indent(tokens)
            while (
                tokens and tokens[0].starts_line and self.scopes[-1].opener == ":" and indent <= self.scopes[-1].indent
            ):
                self.close(":")
            if _IS_IR.match(self.source(tokens)):
                for found in types_in_ir(self.parser(tokens)):
                    self.add(self.entry(found, stands_alone=True))
                    self.is_clean &= not failure(found.value)
            elif tokens and tokens[0].kind == "directive":
                if not first.startswith("#if"):
                    self.close("#")
                self.scopes += [Scope("#", is_branch=True)] * (first != "#endif")
            elif statement.end == "{" or (first in BLOCK_WORDS and tokens[-1].text == ":"):
                self.define_struct(statement, statements[index + 1 :] if statement.end == "{" else [])
                self.scopes.append(Scope("{" if statement.end == "{" else ":", first in CONTROL_WORDS, indent))
                self.declare_parameters(tokens)
            elif first in CONTROL_WORDS and (statement.end == ";" or "=" in [token.text for token in tokens]):
                self.forget_targets(statement, None)
            elif tokens and not _IMPORT.match(self.source(tokens)):
                self.read(self.without_template(statement))
            if statement.end == "}":
                self.close("{")

    def indent(self, tokens: list[Token]) -> int:
        return tokens[0].position - self.text.rfind("\n", 0, tokens[0].position) if tokens else 0

    def close(self, opener: str) -> None:
        """Leaves the innermost scope that `opener` began: "{" for C++, ":" for Python, "#" for an `#if`.

        Its C++ declarations end with it. An outer name that it changed becomes `Failed`, as the block may not have run.
        """
        while any(scope.opener == opener for scope in self.scopes):
            scope = self.scopes.pop()
            for name, binding in scope.names.items():
                if binding.declared and scope.opener != "#":
                    continue
                earlier = self.names.get(name)
                if earlier and earlier.value != binding.value and (scope.is_branch or not name.startswith("self.")):
                    place = max(self.text.rfind(name), 0)
                    binding = replace(binding, value=Failed((depends_on_condition(name, self.text, place),)))
                self.scopes[-1].names[name] = binding
            if scope.opener == opener:
                return

    def without_template(self, statement: PastedStatement) -> PastedStatement:
        """Declares the parameters of any `template <...>` in front of a statement, and returns the rest of it."""
        tokens = statement.tokens
        if tokens[0].text != "template" or len(tokens) < 3 or len(tokens) <= tokens[1].span + 2:
            return statement
        self.declare_parameters(tokens[: tokens[1].span + 2])
        return replace(statement, tokens=tokens[tokens[1].span + 2 :])

    def declare_parameters(self, head: list[Token], arguments: tuple = ()) -> None:
        """Declares the parameters of a template, a function or a loop, which hide any outer names.

        `head` holds the tokens before its body. A template parameter takes its value from `arguments`, or else from the
        user's `values`, or else from its default.
        """
        names, source = self.scopes[-1].names, self.source(head)
        if head and head[0].text == "template" and len(head) > 1:
            inside = PastedStatement(head[2 : head[1].span + 1], "")
            commas = [at for at, token in inside.outermost() if token.text == ","]
            for index, (start, end) in enumerate(zip([-1, *commas], [*commas, None], strict=True)):
                tokens = inside.tokens[start + 1 : end]
                equals = next((at for at, token in enumerate(tokens) if token.text == "="), len(tokens))
                if not equals:
                    continue
                name, default = tokens[equals - 1], PastedStatement(tokens[equals + 1 :], "")
                value = Unknown(name.text, name.position)
                if index < len(arguments):
                    value = arguments[index]
                elif default.tokens and name.text not in self.context.values:
                    value = evaluate(default, self.parser(default.tokens)).value
                names[name.text] = Binding(value, declared=True, is_alias=True)
            source = self.source(head[head[1].span + 2 :])
        if head and head[0].text in ("def", "for"):
            for name in re.findall(r"(?:[(,]|\bfor|\bint|\bauto)\s*(\w+)(?=\s*(?:[,):=]|in\b))", source):
                names[name] = Binding(Unknown(name, head[0].position), declared=True)
        elif head and head[0].text not in CONTROL_WORDS and head[-1].text == ")":
            for kind, star, name in re.findall(r"([\w:>]+)(?: const)?([ *&]+)(?:__restrict__ )?(\w+)\s*[,)=]", source):
                pointer = self.element_type(kind) if "*" in star else None
                names[name] = Binding(pointer or Unknown(name, head[0].position), declared=True)

    def element_type(self, name: str) -> Unknown | None:
        """Returns an `Unknown` that represents a pointer to the type `name`, or None if its width is not known."""
        value = self.names[name].value if name in self.names else Unknown(name, bits=type_bits(name))
        return replace(value, is_pointer=True) if isinstance(value, Unknown) and value.bits else None

    def define_struct(self, head: PastedStatement, following: list[PastedStatement]) -> None:
        """If `head` opens a struct, class or namespace, defines its name. `following` holds the later statements.

        Each use of `Name<arguments>::member` then evaluates the body again with those arguments.
        """
        words = [token for _, token in head.outermost() if token.text not in ("template", "<")]
        if head.end != "{" or len(words) < 2 or words[0].text not in ("struct", "class", "namespace"):
            return
        depth, length = 1, 0
        while depth and length < len(following):
            depth, length = depth + {"{": 1, "}": -1}.get(following[length].end, 0), length + 1
        outer, name = dict(self.names), words[1]

        def members(*arguments: Any) -> Mapping[str, Binding]:
            saved = self.scopes, self.entries, self.result, self.last, self.is_clean
            self.scopes, self.entries = [Scope("", names=outer), Scope("")], []
            try:
                self.declare_parameters(head.tokens, arguments)
                self.run(following[:length])
                return self.scopes[1].names
            finally:
                self.scopes, self.entries, self.result, self.last, self.is_clean = saved

        value: Any = Struct(members)
        if self.text[name.end :].lstrip().startswith("<"):
            reason = f"{name.text} has specialisations, which are not told apart. Paste only the one that you need."
            value = Failed((ParseError(reason, self.text, name.position),))
        self.scopes[-1].names[name.text] = Binding(value, declared=words[0].text != "namespace")

    def read(self, statement: PastedStatement) -> None:
        """Evaluates a statement that opens no block, binds the names that it defines, and lists any object in it."""
        parser, source = self.parser(statement.tokens), self.source(statement.tokens)
        self.context.call = None
        found = shared_array(statement, parser) or evaluate(statement, parser)
        failed = failure(found.value, types=bool(found.label))
        is_assignment = bool(found.label) and found.label[-1].text != ":"
        is_code = statement.end == ";" or bool(parser.used) or (is_assignment and _starts_with_call(found.tokens))
        is_prose = found.has_syntax_error or (failed and parser.has_skipped and found.tokens[0].text in ("(", "["))
        entry = self.last = self.entry(found, stands_alone=not is_code)
        self.is_clean &= not failed and bool(found.label or is_object(found.value) or found.value == "")
        self.bind(statement, found)
        if is_object(found.value):
            self.add(entry)
        elif isinstance(found.value, tuple) and len(targets := _targets(found.label)) == len(found.value) > 1:
            for target, part in zip(targets, found.value, strict=True):  # `tiler, layout = cute.make_layout_tv(...)`
                if is_object(part):
                    self.add(replace(entry, name=target.text, value=part))
        elif _NOT_A_LAYOUT.match(source):
            return
        elif is_prose and statement.end != ";" and (inside := list(embedded(parser))):
            for each in inside:
                self.add(self.entry(each, stands_alone=True))
        elif failed:
            uses_object = any(value is other.value for value in parser.used for other in self.entries)
            is_procedure = statement.end == ";" and not is_assignment and not self.vocabulary.find(source.split("(")[0])
            if (uses_object or _MEANT_AS_LAYOUT.search(self.source(found.tokens) or source)) and not is_procedure:
                self.add(entry)
        elif parser.used and not found.label and statement.end != ";" and isinstance(found.value, tuple):
            self.add(entry)

    def entry(self, found: Labelled, stands_alone: bool) -> Entry:
        """Returns the `Entry` for an evaluated statement. `stands_alone` says that it is printed output, not code."""
        targets = _targets(found.label)
        name = targets[0].text if len(targets) == 1 and found.label[-1].text != ":" else self.source(found.label)
        name, call = " ".join(name.rstrip(":= \n").split()), self.context.call
        return Entry(
            name,
            found.tokens,
            found.value,
            self.context.extent_used,
            self.aliased_bits(name) if is_object(found.value) else None,
            call[:2] if call and call[2] is found.value else None,
            stands_alone,
            any(scope.is_branch for scope in self.scopes),
        )

    def add(self, entry: Entry) -> None:
        """Appends an entry to `entries` and makes it `result`.

        An unnamed repeat of an earlier entry, such as `print(a)`, is not appended, and the earlier one becomes
        `result`.
        """
        spelling = entry.spelling = self.source(entry.tokens)
        same = [
            other
            for other in self.entries
            if not entry.name and (other.value is entry.value or (entry.stands_alone and other.spelling == spelling))
        ]
        self.result = same[-1] if same else entry
        self.entries += [] if same else [entry]

    def bind(self, statement: PastedStatement, found: Labelled) -> None:
        """Assigns a statement's value, `found`, to the names that it defines, in the innermost scope."""
        tokens, targets, names = statement.tokens, _targets(found.label), self.scopes[-1].names
        words = [token for _, token in statement.outermost()]
        declared = len(words) > 1 and words[0].kind == "name" and (words[1].kind == "name" or words[1].text in "*&[")
        source = self.source(tokens)[:200]
        if (array := _POINTER_OR_ARRAY.match(source)) and (element := self.element_type(array[1])):
            is_tile = "__shared__" in source and "extern" not in source  # dynamic shared memory is declared as bytes
            names[array[2] or array[3]] = Binding(element, declared=True, is_alias=is_tile)
            return
        if found.has_syntax_error or not targets:
            self.forget_targets(statement, found.value if found.has_syntax_error else None)
            if declared and statement.end == ";" and words[1].kind == "name" and words[1].text in self.names:
                names[words[1].text] = Binding(Unknown(words[1].text, words[1].position), declared=True)
            return
        is_unpacked = len(targets) > 1 and isinstance(found.value, tuple) and len(found.value) == len(targets)
        for index, target in enumerate(targets):
            value = found.value[index] if is_unpacked else found.value
            is_placeholder = isinstance(value, Unknown) and found.label[-1] is target and words[0].text != "typedef"
            if (len(targets) > 1 and not is_unpacked) or is_placeholder:  # `int m;` has no value
                value = Unknown(target.text, target.position)
            names[target.text] = Binding(value, self.context.extent_used, declared, is_alias=True)

    def forget_targets(self, statement: PastedStatement, failed: Failed | None) -> None:
        """Marks each name that a statement may assign to as having no value, when it could not be evaluated.

        A later use of the name reports `failed` or, if that is None, that its value depends on a condition.
        """
        tokens = statement.tokens
        for before, token, following in zip([tokens[0], *tokens], tokens, [*tokens[1:], tokens[-1]], strict=False):
            is_assigned = re.fullmatch(r"(?:<<|[-+*/%&|^])?=|\+\+", following.text) or before.text == "++"
            is_changed = re.match(r" *(?:--|//=|>>=|\[[^]]*\] *=[^=]|\.append)", self.text[token.end : token.end + 80])
            is_keyword = before.text in ("(", ",") and following.text == "=" and statement.end != ";"
            is_object_kept = token.text in self.names and is_object(self.names[token.text].value)  # t[0] = 1
            if token.kind == "name" and (is_assigned or (is_changed and not is_object_kept)) and not is_keyword:
                unsure = Failed((depends_on_condition(token.text, self.text, token.position),))
                self.scopes[-1].names[token.text] = Binding(failed or unsure)

    def aliased_bits(self, layout_name: str) -> int | None:
        """Guesses a layout's element width from type aliases such as `using Element = int8_t;`.

        An alias with an operand's letter, such as `ElementA`, applies only to a layout whose name has that letter, such
        as `SmemLayoutA`, or has none. Returns None unless the aliases that apply agree.
        """
        operand = functools.partial(re.findall, r"(?:^|[a-z_T])([A-EKOQV])(?:$|_|(?=[A-Z]))|(?:^|_)([a-ekoqv])(?:_|$)")
        letters = {"".join(pair).upper() for pair in operand(layout_name)}
        own, general = set(), set()
        for name, binding in self.names.items():
            bits = binding.value.bits if isinstance(binding.value, Unknown) else None
            if bits and binding.is_alias and not _NOT_AN_ELEMENT.search(name):
                its = {"".join(pair).upper() for pair in operand(name)} if len(name) > 1 else set()
                own |= {bits} if its & letters else set()
                general |= {bits} if not (its and letters) else set()
        widths = own or general
        return widths.pop() if len(widths) == 1 else None

    def join_shape_and_stride(self) -> bool:
        """If the text defines both `shape` and `stride`, lists the layout that they make and returns True."""
        parts = {name.lower().removesuffix("s"): binding.value for name, binding in self.names.items()}
        if not {"shape", "stride"} <= parts.keys() or not self.last.tokens:
            return False
        layout = self.parser([]).operate(self.last.tokens[0], " : ", parts["shape"], parts["stride"])
        self.add(replace(self.last, name="", value=layout))
        return True


def _targets(label: list[Token]) -> list[Token]:
    """Returns the names that a statement's label defines: `x` for `auto x =`, `x: int =` or `x:`; two for `m, n =`."""
    texts = [token.text for token in label]
    if texts[1:2] == [":"] and texts[-1] == "=" and label[0].kind == "name":
        return label[:1]
    words = label[:-1] if texts and texts[-1] in ("=", ":") else label
    if (
        texts[-1:] == ["="]
        and "," in texts
        and re.fullmatch(r"(?:auto &* ?)?[(\[]? ?[\w., ]+[)\]]? =", " ".join(texts))
    ):
        return [token for token in words if token.kind == "name" and token.text != "auto"]
    return [token for token in words[-1:] if token.kind == "name"]


def _starts_with_call(tokens: list[Token]) -> bool:
    """Whether a value's tokens look like code, such as `make_layout(...)`, and not like CuTe's printed output."""
    return bool(tokens) and tokens[0].kind == "name" and not any(token.text == "o" for token in tokens)
