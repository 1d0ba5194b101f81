"""A generated module, with all that it uses from symham, as one file that needs only NumPy and Numba."""

import builtins
import importlib
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

from symham.export.outline import Import, Outline, Span, Statement
from symham.runtime.jit import OWN_MODULE, source_of

# These replace the definitions of the same name, so that a bundle leaves symham's cache behind.
_OVERRIDES = {
    "symham.runtime.jit": '''
def jit(**options):
    """A decorator that compiles a function when it is first called."""
    return lambda function: _dispatcher(function, options)
'''
}


class _Definition(NamedTuple):
    """A name defined in one of our modules, or imported from another library if `module` is None."""

    module: str | None
    name: str
    origin: Import | None = None


def standalone(module: ModuleType) -> str:
    """The source of `module`, with the definitions that it imports from symham in place of those imports."""
    return _Bundle(module.__name__).source()


@lru_cache(maxsize=64)
def _outline(module: str) -> Outline:
    outline = Outline(source_of(importlib.import_module(module)))
    for name, override in Outline(_OVERRIDES.get(module, "")).definitions.items():
        outline.statements[outline.statements.index(outline.definitions[name])] = override
        outline.definitions[name] = override
    return outline


def _resolve(module: str, name: str) -> _Definition | str | None:
    """What a name means in a module: a definition, one of our modules, or None for a built-in."""
    outline = _outline(module)
    if name in outline.definitions:
        return _Definition(module, name)
    if name not in outline.imports:
        return None
    origin = outline.imports[name]
    if not OWN_MODULE.fullmatch(origin.module):
        return _Definition(None, name, origin)
    value = getattr(sys.modules[module], name)
    return value.__name__ if isinstance(value, ModuleType) else _resolve(origin.module, str(origin.member))


def _references(module: str, statement: Statement) -> Iterator[tuple[Span, str, _Definition]]:
    """Each place where a statement names a definition, with the text that is there."""
    for mention in statement.mentions:
        target, span, text = _resolve(module, mention.name), mention.span, mention.name
        if isinstance(target, str) and mention.attribute and mention.span_with_attribute:
            target, span, text = _resolve(target, mention.attribute), mention.span_with_attribute, ""
        if isinstance(target, _Definition):
            yield span, text, target


class _Bundle:
    def __init__(self, root: str) -> None:
        self.root = root
        self.statements: dict[Statement, str] = {}
        self.needs: dict[str, dict[str, None]] = defaultdict(dict)
        self.shadows: dict[_Definition, set[str]] = defaultdict(set)
        self.names: dict[_Definition, str] = {}
        outline = _outline(root)
        for name in [*outline.definitions, *outline.imports]:
            if isinstance(target := _resolve(root, name), _Definition):
                self.names.setdefault(target, name)
                self._require(root, target)
        for statement in outline.statements:
            self._include(root, statement)
        self._include_effects()
        for definition in self.shadows:
            self._choose_name(definition)

    def _require(self, user: str, target: _Definition) -> None:
        self.shadows.setdefault(target, set())
        if target.module:
            self.needs[user][target.module] = None
            self._include(target.module, _outline(target.module).definitions[target.name])

    def _include(self, module: str, statement: Statement) -> None:
        if statement not in self.statements:
            self.statements[statement] = module
            for _, text, target in _references(module, statement):
                self.shadows[target] |= statement.local_names - {text}
                self._require(module, target)

    def _include_effects(self) -> None:
        """A statement that defines nothing comes along if all that it works on is there."""
        for module in dict.fromkeys(self.statements.values()):
            for statement in _outline(module).statements:
                ours = [target for _, _, target in _references(module, statement) if target.module]
                if not statement.defines and ours and all(target in self.shadows for target in ours):
                    self._include(module, statement)

    def _choose_name(self, definition: _Definition) -> None:
        if definition not in self.names:
            taken = {*self.names.values(), *self.shadows[definition], *dir(builtins)}
            numbered = (f"{definition.name}_{count}" for count in itertools.count(2))
            candidates = itertools.chain([definition.name], numbered)
            self.names[definition] = next(name for name in candidates if name not in taken)

    def _in_order(self, module: str, seen: set[str]) -> Iterator[str]:
        if module not in seen:
            seen.add(module)
            for other in self.needs[module]:
                yield from self._in_order(other, seen)
            yield module

    def _imports(self) -> str:
        members = defaultdict(list)
        lines = []
        for definition, name in self.names.items():
            if origin := definition.origin:
                imported = origin.member or origin.module
                item = imported if imported.split(".")[0] == name else f"{imported} as {name}"
                if origin.member:
                    members[origin.module].append(item)
                else:
                    lines.append((origin.module, f"import {item}"))
        lines += [
            (module, f"from {module} import {', '.join(sorted(items))}") for module, items in members.items()
        ]
        groups = defaultdict(list)
        for module, line in sorted(lines, key=lambda pair: (pair[1].startswith("from"), pair)):
            groups[module.split(".")[0] not in sys.stdlib_module_names].append(line)
        return "\n\n".join("\n".join(groups[third_party]) for third_party in sorted(groups))

    def _section(self, module: str) -> str:
        outline = _outline(module)
        summary = (sys.modules[module].__doc__ or module).splitlines()[0]
        text, was_block = f"# ---- {summary}", True
        for statement in filter(self.statements.__contains__, outline.statements):
            names = {span: self.names[target] for span, _, target in _references(module, statement)}
            is_block = any(line.startswith(("def ", "class ")) for line in statement.lines)
            text += ("\n\n\n" if is_block or was_block else "\n") + statement.rewritten(names)
            was_block = is_block
        return text

    def source(self) -> str:
        head = "\n\n".join(filter(None, [_outline(self.root).opening, self._imports()]))
        return "\n\n\n".join([head, *map(self._section, self._in_order(self.root, set()))]) + "\n"
