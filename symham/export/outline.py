"""A module's source as top-level statements, with the names that each defines and uses."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Span(NamedTuple):
    """A stretch of one line of a statement, in bytes."""

    line: int
    start: int
    end: int


class Mention(NamedTuple):
    """A place where a module-level name is written, with the attribute that follows it there, if any."""

    name: str
    span: Span
    attribute: str | None = None
    span_with_attribute: Span | None = None


class Import(NamedTuple):
    """What a name is bound to: `member` of `module`, or the module itself."""

    module: str
    member: str | None


@dataclass(frozen=True, eq=False)
class Statement:
    """A top-level statement, with the comments above it."""

    lines: tuple[str, ...]
    defines: tuple[str, ...]
    mentions: tuple[Mention, ...]
    local_names: frozenset[str]

    def rewritten(self, replacements: Mapping[Span, str]) -> str:
        lines = [line.encode() for line in self.lines]
        for (line, start, end), text in sorted(replacements.items(), reverse=True):
            lines[line] = lines[line][:start] + text.encode() + lines[line][end:]
        return b"\n".join(lines).decode()


class Outline:
    """A module's opening comments and docstring, its imports by the name that they bind, and the rest."""

    def __init__(self, source: str) -> None:
        tree, lines = ast.parse(source), source.split("\n")
        has_docstring = ast.get_docstring(tree) is not None
        self.opening = "\n".join(lines[: tree.body[0].end_lineno]) if has_docstring else ""
        self.imports: dict[str, Import] = {}
        self.statements: list[Statement] = []
        for node in tree.body[has_docstring:]:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.imports[alias.asname or alias.name.split(".")[0]] = Import(alias.name, None)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    self.imports[alias.asname or alias.name] = Import(str(node.module), alias.name)
            else:
                self.statements.append(_statement(node, lines))
        self.definitions = {name: statement for statement in self.statements for name in statement.defines}


def _statement(node: ast.stmt, lines: list[str]) -> Statement:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
    while first and lines[first - 1].startswith("#"):
        first -= 1
    mentions = list(_mentions(node, frozenset(), first + 1))
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        start = len("def " if isinstance(node, ast.FunctionDef) else "class ")
        mentions.append(Mention(node.name, Span(node.lineno - first - 1, start, start + len(node.name))))
        defines = [node.name]
    else:
        targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AnnAssign) else [])
        defines = [name for target in targets for name in sorted(_bound_names(target))]
    local_names = _bound_names(node) - set(defines)
    return Statement(tuple(lines[first : node.end_lineno]), tuple(defines), tuple(mentions), local_names)


def _bound_names(node: ast.AST) -> frozenset[str]:
    parts = list(ast.walk(node))
    return frozenset(
        [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
        + [part.arg for part in parts if isinstance(part, ast.arg)]
        + [part.name for part in parts if isinstance(part, ast.FunctionDef) and part is not node]
    )


def _mentions(
    node: ast.AST, hidden: frozenset[str], first_line: int, in_class: bool = False
) -> Iterator[Mention]:
    def span(part: ast.expr) -> Span:
        return Span(part.lineno - first_line, part.col_offset, part.end_col_offset or 0)

    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        if node.value.id not in hidden:
            yield Mention(node.value.id, span(node.value), node.attr, span(node))
    elif isinstance(node, ast.Name):
        if node.id not in hidden and not (in_class and isinstance(node.ctx, ast.Store)):
            yield Mention(node.id, span(node))
    else:
        inner = hidden | _bound_names(node) if isinstance(node, _FUNCTIONS + _COMPREHENSIONS) else hidden
        outside = [*getattr(node, "decorator_list", []), getattr(node, "args", None)]
        for child in ast.iter_child_nodes(node):
            scope = hidden if child in outside else inner
            yield from _mentions(child, scope, first_line, in_class or isinstance(node, ast.ClassDef))
