"""Kernels that users type, and the ways in which kernels combine."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, declared, declared_symbols, one_or_several, shown
from symham.algebra.hermitian import real_part
from symham.algebra.numeric import exact
from symham.algebra.proof import cancels
from symham.declare.chart import Chart, ChartLike, as_chart
from symham.declare.kernel_parts import ENERGY_LEVEL, Layout, Part, Scope, Site, Term, numbered
from symham.declare.kernel_terms import added, averaged, multiplied, on_sites
from symham.declare.parameters import declared_parameters
from symham.declare.permutations import folded_layout
from symham.errors import DeclarationError, LimitError

MAX_FEATURES = 16_384  # Over all sites. They live on a thread's stack.


class Kernel:
    """A kernel, typed as ``Kernel(expr, x, y, parameters=None)``, and the base of all others.

    Kernels add, multiply and scale.

    Args:
        expr: A symmetric, positive definite SymPy expression. Of a Hermitian one, the real part is used.
        x: The symbols that stand for the features of one point.
        y: Those of the other point.
        parameters: ``{symbol: number}``, with ``None`` for a positive number that a fit should tune.
    """

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return super().__new__(Typed if cls is Kernel else cls)

    def on(self, expressions: Sequence[sp.Expr]) -> "Kernel":
        """The kernel applied to these functions of the coordinates, in place of the chart's features."""
        return OnSites(self, (_expressions(expressions, "the kernel's features"),))

    def summed_over(self, sites: Sequence[Sequence[sp.Expr]]) -> "Kernel":
        """The kernel of h = sum of f(site), with one unknown f. Each site is a tuple of expressions."""
        listed = as_sequence(sites, "the sites")
        if (count := sum(len(site) if isinstance(site, Sized) else 1 for site in listed)) > MAX_FEATURES:
            raise LimitError(f"The sites hold {count:,} features; the limit is {MAX_FEATURES:,}.")
        return OnSites(self, tuple(_expressions(site, "a site") for site in listed))

    def averaged_over(self, maps: Iterable[Mapping[sp.Symbol, sp.Expr]]) -> "Kernel":
        """The kernel made invariant under the finite group that the maps generate.

        Each map is a dict from coordinates to expressions. A coordinate that it leaves out stays as it is.
        """
        elements = as_sequence([maps] if isinstance(maps, Mapping) else maps, "the maps")
        if strays := [element for element in elements if not isinstance(element, Mapping)]:
            raise DeclarationError(
                f"Expected a dict from coordinates to expressions, not {shown(strays[0])}."
            )
        pairs = (zip(element, _expressions(element.values(), "a map"), strict=True) for element in elements)
        return Averaged(self, tuple(map(tuple, pairs)))

    def scaled(self, amplitude: float | None = None) -> "Kernel":
        """The kernel times a positive number, which a fit tunes if it is ``None``."""
        return Product(Constant(amplitude), self)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        return Sum(self, _as_kernel(other))

    def __radd__(self, other: float) -> "Kernel":
        return self if other == 0 else Sum(_as_kernel(other), self)  # The built-in sum starts from 0.

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else self.scaled(other)

    def __rmul__(self, other: float) -> "Kernel":
        return self.scaled(other)

    def __truediv__(self, other: float) -> "Kernel":
        return self.scaled(1 / positive_number(other, "a kernel's divisor"))

    def layout(self, chart: ChartLike, parameters: Iterable[sp.Symbol] = ()) -> Layout:
        """The normal form on a chart. Features may depend on ``parameters`` too."""
        return _layout(self, as_chart(chart), tuple(parameters))

    def parts(self, chart: ChartLike, parameters: Iterable[sp.Symbol] = ()) -> tuple[Part, ...]:
        """The unknown functions that h is made of, each with its sites."""
        return self.layout(chart, parameters).parts

    def with_settings(self, chart: ChartLike, values: Iterable[float]) -> "Kernel":
        """The kernel with a number for each of its layout's settings."""
        chart, numbers = as_chart(chart), list(map(float, values))
        if any(isinstance(piece, Averaged) for piece in self.pieces()):  # Some numbers may share a setting.
            numbers = [numbers[k] for k in self.layout(chart, _parameters(self, chart)).places]
        return self._filled(iter(numbers), len(chart.embedding))

    def expression(
        self,
        x: Sequence[sp.Expr],
        y: Sequence[sp.Expr],
        chart: ChartLike | None = None,
        parameters: Iterable[sp.Symbol] = (),
    ) -> sp.Expr:
        """K(x, y) for the coordinates of two points. Without a chart they are the features themselves."""
        chart = as_chart(numbered("z", len(x)) if chart is None else chart)
        points = (dict(zip(chart.coordinates, map(sp.S, point), strict=True)) for point in (x, y))
        return self.layout(chart, parameters).expression(*points)

    def pieces(self) -> Iterator["Kernel"]:
        """The kernel and all that it is composed of."""
        yield self
        for value in vars(self).values():
            yield from value.pieces() if isinstance(value, Kernel) else ()

    def mapped(self, change: Callable[["Kernel"], "Kernel | None"]) -> "Kernel":
        """The kernel with each outermost piece for which ``change`` gives a kernel replaced by that."""
        if changed := change(self):
            return changed
        pieces = {
            name: value.mapped(change) for name, value in vars(self).items() if isinstance(value, Kernel)
        }
        return replace(self, **pieces) if pieces else self  # type: ignore[type-var]

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        raise NotImplementedError

    def _filled(self, values: Iterator[float], width: int) -> "Kernel":
        """A copy that takes its numbers from ``values``, in the order in which `_terms` declares them."""
        raise NotImplementedError

    def _latex(self) -> str:
        raise NotImplementedError

    def _repr_latex_(self) -> str:
        return f"${self._latex()}$"


@lru_cache(maxsize=128)
def _layout(kernel: Kernel, chart: Chart, parameters: tuple[sp.Symbol, ...]) -> Layout:
    scope = Scope(chart, (*chart.coordinates, *parameters))
    terms = [term for term in kernel._terms(chart.embedding, scope) if term.sites[0]]
    if not terms:
        raise DeclarationError(f"The kernel {kernel} is constant, so it can learn no vector field.")
    layout = folded_layout(terms, scope)
    return (
        replace(layout, parts=tuple(map(Part.with_values, layout.parts)))
        if ENERGY_LEVEL in parameters
        else layout
    )


def _parameters(kernel: Kernel, chart: Chart) -> list[sp.Symbol]:
    """The symbols in a kernel's sites and maps that are no coordinates."""
    rows = [site for piece in kernel.pieces() if isinstance(piece, OnSites) for site in piece.sites]
    rows += [
        pair for piece in kernel.pieces() if isinstance(piece, Averaged) for m in piece.maps for pair in m
    ]
    symbols = {symbol.name: symbol for row in rows for entry in row for symbol in entry.free_symbols}
    return [symbols[name] for name in sorted(symbols.keys() - {z.name for z in chart.coordinates})]


def declared_kernel(value: Any) -> Kernel:
    """A kernel as it is. Anything else is refused."""
    if not isinstance(value, Kernel):
        remedy = f" Call it, as in {value.__name__}()." if isinstance(value, type) else ""
        raise DeclarationError(
            f"Expected a kernel, such as kernels.Gaussian(), but got {shown(value, 80)}.{remedy}"
        )
    return value


def positive_number(value: Any, what: str) -> float:
    real = isinstance(value, numbers.Real) or (
        isinstance(value, sp.Expr) and value.is_number and value.is_real
    )
    if isinstance(value, bool) or not real or not 0 < float(value) < math.inf:
        raise DeclarationError(f"Expected a positive number for {what}, but got {shown(value)}.")
    return float(value)


def _text(kernel: Kernel, bracketed: type) -> str:
    return f"({kernel})" if isinstance(kernel, bracketed) else repr(kernel)


def _factor_latex(kernel: Kernel) -> str:
    return rf"\left({kernel._latex()}\right)" if isinstance(kernel, Sum) else kernel._latex()


def _as_kernel(value: Kernel | float) -> Kernel:
    return value if isinstance(value, Kernel) else Constant(value)


def _expressions(values: Any, what: str) -> tuple[sp.Expr, ...]:
    items = one_or_several(values, what)
    return tuple(declared(item, getattr(item, "free_symbols", ()), what) for item in items)


@dataclass(frozen=True, init=False, repr=False)
class Typed(Kernel):
    """What ``Kernel(expr, x, y, parameters)`` makes."""

    expr: sp.Expr
    x: tuple[sp.Symbol, ...]
    y: tuple[sp.Symbol, ...]
    _parameters: tuple[tuple[sp.Symbol, float | None], ...]

    def __init__(self, expr: sp.Expr, x: Any, y: Any, parameters: Any = None) -> None:
        x, y = declared_symbols(x, "the kernel's x"), declared_symbols(y, "the kernel's y")
        if len(x) != len(y) or not x:
            raise DeclarationError(
                f"A kernel needs equally many symbols in x and y, not {len(x)} and {len(y)}."
            )
        values = declared_parameters(parameters, declared_symbols(x + y, "the kernel's x and y"))
        symbols, swap = (*x, *y, *values), dict(zip(x + y, y + x, strict=True))
        real = declared(real_part(expr) if isinstance(expr, sp.Expr) else expr, symbols, "the kernel")
        difference = [sp.signsimp(exact(real)), -sp.signsimp(exact(real).xreplace(swap))]
        if sp.Add(*difference) != 0:
            verdict = cancels(difference, None, "K(x, y) - K(y, x)", rounded=real.has(sp.Float))
            if verdict.refuted:
                raise DeclarationError(f"The kernel is not symmetric: {verdict.reason}.")
        self.__dict__.update(expr=real, x=x, y=y, _parameters=tuple(values.items()))

    @property
    def parameters(self) -> dict[sp.Symbol, float | None]:
        return dict(self._parameters)

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        if (width := len(features)) != len(self.x):
            raise DeclarationError(
                f"The kernel is written for {len(self.x)} features, but gets {width}: {shown(features)}."
            )
        rule = dict(zip(self.x + self.y, numbered("u", width) + numbered("v", width), strict=True))
        rule |= {symbol: scope.setting(symbol, value) for symbol, value in self._parameters}
        return [Term((features,), self.expr.xreplace(rule))]

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        filled = Kernel.__new__(Typed)
        filled.__dict__.update(vars(self), _parameters=tuple((s, next(values)) for s in self.parameters))
        return filled

    def __repr__(self) -> str:
        return f"Kernel({shown(self.expr)}, {shown(self.x)}, {shown(self.y)}, {self.parameters or None})"

    def _latex(self) -> str:
        return sp.latex(self.expr)


@dataclass(frozen=True, repr=False)
class Constant(Kernel):
    """A positive number, as a factor or a summand."""

    value: float | None

    def __post_init__(self) -> None:
        if self.value is not None:
            self.__dict__["value"] = positive_number(self.value, "a kernel's factor or summand")

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        return [Term(((),), scope.setting(scope.name("amplitude"), self.value))]

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        return Constant(next(values))

    def __repr__(self) -> str:
        return "<to tune>" if self.value is None else f"{self.value:.6g}"

    def _latex(self) -> str:
        return "a" if self.value is None else repr(self)


@dataclass(frozen=True, repr=False)
class _Binary(Kernel):
    left: Kernel
    right: Kernel

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        return type(self)(self.left._filled(values, width), self.right._filled(values, width))


@dataclass(frozen=True, repr=False)
class Sum(_Binary):
    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        return added(self.left._terms(features, scope) + self.right._terms(features, scope))

    def __repr__(self) -> str:
        return f"{self.left} + {self.right}"

    def _latex(self) -> str:
        return f"{self.left._latex()} + {self.right._latex()}"


@dataclass(frozen=True, repr=False)
class Product(_Binary):
    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        return multiplied(self.left._terms(features, scope), self.right._terms(features, scope))

    def __repr__(self) -> str:
        return f"{_text(self.left, Sum)} * {_text(self.right, Sum)}"

    def _latex(self) -> str:
        return rf"{_factor_latex(self.left)} \cdot {_factor_latex(self.right)}"


@dataclass(frozen=True, repr=False)
class OnSites(Kernel):
    """A kernel on features of its own, at one site (`Kernel.on`) or summed over several."""

    kernel: Kernel
    sites: tuple[Site, ...]

    def __post_init__(self) -> None:
        if len(lengths := {len(site) for site in self.sites}) != 1 or 0 in lengths:
            raise DeclarationError(
                f"Sites must be equally long and not empty, but have lengths {sorted(lengths)}."
            )

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        return on_sites(self.kernel, self.sites, scope)

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        return replace(self, kernel=self.kernel._filled(values, len(self.sites[0])))

    def __repr__(self) -> str:
        kernel, first, more = _text(self.kernel, _Binary), shown(list(self.sites[0]), 80), len(self.sites) - 1
        return f"{kernel}.summed_over([{first}, ... {more} more])" if more else f"{kernel}.on({first})"

    def _latex(self) -> str:
        total = rf"\sum_{{{len(self.sites)}\text{{ sites}}}} " if len(self.sites) > 1 else ""
        return rf"{total}\left.{_factor_latex(self.kernel)}\right|_{{u = {sp.latex(self.sites[0])}}}"


@dataclass(frozen=True, repr=False)
class Averaged(Kernel):
    """A kernel averaged, in each argument, over the group that some maps generate."""

    kernel: Kernel
    maps: tuple[tuple[tuple[sp.Symbol, sp.Expr], ...], ...]

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        return averaged(self.kernel._terms(features, scope), map(dict, self.maps), scope)

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        return replace(self, kernel=self.kernel._filled(values, width))

    def __repr__(self) -> str:
        return f"{_text(self.kernel, _Binary)}.averaged_over({shown([*map(dict, self.maps)], 80)})"

    def _latex(self) -> str:
        return rf"\left\langle {self.kernel._latex()} \right\rangle_G"
