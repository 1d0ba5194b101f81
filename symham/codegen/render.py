"""Templates in, source text out."""

import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from symham.algebra.quadrature import Quadrature
from symham.codegen.cache import load_module
from symham.codegen.function import function, plain_function
from symham.codegen.printer import code, statements
from symham.derivation.quadrature import derive_integrands
from symham.runtime import storage

_OPTIONS: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
_IMPORT = re.compile(r"^(?:from (\S+) )?import ([\w., ]+|\([\w,\s]+\))\n", re.MULTILINE)
_TEXT = re.compile(r'"""(?:\\.|[^\\])*?"""|#[^\n]*', re.DOTALL)
_GENERATED_CALL = re.compile(r"\b(\w+_[0-9a-f]{16})\.\w+\(")
_INTEGRAL = re.compile(r"\bintegral_[0-9a-f]{12}(?=\()")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")


class _CompiledTemplates(jinja2.BytecodeCache):
    """Parsing the templates would take a warm process longer than rendering them."""

    def _path(self, bucket: Bucket) -> Path:
        key = storage.digest(bucket.key, bucket.checksum, str(_OPTIONS), jinja2.__version__, sys.version)
        return storage.cache_folder() / "templates" / key

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.bytecode_from_string(storage.read_sealed(self._path(bucket)) or b"")

    def dump_bytecode(self, bucket: Bucket) -> None:
        storage.write_sealed(self._path(bucket), bucket.bytecode_to_string())


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("symham.templates", ""),
        undefined=jinja2.StrictUndefined,
        bytecode_cache=_CompiledTemplates(),
        **_OPTIONS,
    )
    environment.filters.update(
        code=code, function=function, plain_function=plain_function, statements=statements
    )
    return environment


def render(template_name: str, **context: Any) -> str:
    """The source that a template gives, without the imports that it does not use.

    An import that is there for other modules to use is kept by a comment at the end of its line.
    """
    source = _environment().get_template(template_name).render(template_name=template_name, **context)
    source = _with_generated_imports(_INTEGRAL.sub(_linked, _without_unused_imports(source)))
    source = re.sub(r"\n{3,}(?=import |from )", "\n\n", source)
    return re.sub(r"\n{4,}", "\n\n\n", source).rstrip() + "\n"


@cache
def quadrature_module(integrals: tuple[type[Quadrature], ...]) -> ModuleType:
    """A module whose ``integrals(a, out)`` computes these together, and ``integral(*a)`` the first."""
    factors = tuple(integral.factor for integral in integrals)
    integrands = derive_integrands(integrals[0].measure, factors, integrals[0].parameters)
    return load_module("quadrature", render("quadrature.py.jinja", integrands=integrands))


def _linked(call: re.Match[str]) -> str:
    """An integral with no closed form is a call into a module of its own."""
    integral = next(kind for kind in Quadrature.__subclasses__() if kind.__name__ == call[0])
    return f"{quadrature_module((integral,)).__name__}.integral"


def _with_generated_imports(source: str) -> str:
    """Expressions call functions of other generated modules by their full names."""
    called = sorted(set(_GENERATED_CALL.findall(source)))
    lines = "".join(line for name in called if (line := f"import {name}\n") not in source)
    return re.sub(r"^(?=from symham)", lines, source, count=1, flags=re.MULTILINE)


def _without_unused_imports(source: str) -> str:
    used = set(_NAME.findall(_IMPORT.sub("", _TEXT.sub("", source))))

    def prune(statement: re.Match[str]) -> str:
        module, listed = statement.groups()
        items = [item.strip() for item in listed.strip("()").split(",") if item.strip()]
        kept = [item for item in items if item.split()[-1].split(".")[0] in used]
        origin = f"from {module} " if module else ""
        return f"{origin}import {', '.join(kept)}\n" if kept else ""

    return _IMPORT.sub(prune, source)
