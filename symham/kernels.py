"""The built-in kernels. Each is one formula, from which the rest is derived as for a kernel that users type.

With features u and v, r is the length of (u - v) / l. The length scale l is one number, or one for each
feature, or ``None``, which a fit tunes.
"""

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, shown
from symham.declare.kernel import Kernel, Typed, positive_number
from symham.declare.kernel_parts import Scope, Site, Term, numbered
from symham.errors import DeclarationError

__all__ = [
    "Cosine",
    "Gaussian",
    "InverseMultiquadric",
    "Matern32",
    "Matern52",
    "Polynomial",
    "RationalQuadratic",
]

LengthScale = float | Sequence[float] | None
MAX_DEGREE = 50


class BuiltIn(Kernel):
    """A function of one sum over the features, each divided by its length scale."""

    length_scale: Any

    def __post_init__(self) -> None:
        scale = self.length_scale
        if isinstance(scale, (numbers.Number, str, sp.Expr)) or getattr(scale, "shape", None) == ():
            scale = positive_number(scale.item() if hasattr(scale, "item") else scale, "the length scale")
        elif scale is not None:
            scale = tuple(
                positive_number(x, "a length scale") for x in as_sequence(scale, "the length scale")
            )
        self.__dict__["length_scale"] = scale

    def _summands(self, width: int, scope: Scope) -> list[sp.Expr]:
        return [(u - v) ** 2 for u, v in zip(numbered("u", width), numbered("v", width), strict=True)]

    def _formula(self, total: sp.Expr, scope: Scope | None) -> sp.Expr:
        raise NotImplementedError

    def _scales(self, width: int) -> tuple[float | None, ...]:
        """One for each feature, or one for all."""
        if self.length_scale is None:
            return (None,) * width
        return self.length_scale if isinstance(self.length_scale, tuple) else (self.length_scale,)

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        width, name = len(features), scope.name("l")
        if isinstance(self.length_scale, tuple) and len(self.length_scale) != width:
            raise DeclarationError(
                f"{self} has {len(self.length_scale)} length scales, but gets {width} features: "
                f"{shown(features)}."
            )
        scales = [scope.setting(name, scale) for scale in self._scales(width)]
        summands = self._summands(width, scope)
        if len(scales) < width:
            return [Term((features,), self._formula(sp.Add(*summands) / scales[0] ** 2, scope))]
        total = sp.Add(*(summand / scale**2 for summand, scale in zip(summands, scales, strict=True)))
        return [Term((features,), self._formula(total, scope), {scale: k for k, scale in enumerate(scales)})]

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        scales = tuple(next(values) for _ in self._scales(width))
        lone = len(scales) == 1 and not isinstance(self.length_scale, tuple)
        return replace(self, length_scale=scales[0] if lone else scales)  # type: ignore[type-var]

    def __repr__(self) -> str:
        given = (f"{name}={_brief(x)}" for name, x in vars(self).items() if x is not None or name != "centre")
        return f"{type(self).__name__}({', '.join(given)})"

    def _latex(self) -> str:
        return sp.latex(self._formula(sp.Symbol("r", positive=True) ** 2, None))


def _finite(given: Any, name: str) -> tuple[float, ...]:
    values = as_sequence(given, f"the {name}")
    if not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in values):
        raise DeclarationError(f"The {name} must be finite numbers, but got {shown(given)}.")
    return tuple(map(float, values))


def _brief(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join([*map(_brief, value[:9]), *['...'] * (len(value) > 9)])}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


@dataclass(frozen=True, repr=False)
class Gaussian(BuiltIn):
    """exp(-r^2). Its length scale is sqrt(2) times scikit-learn's."""

    length_scale: LengthScale = None

    def _formula(self, total: sp.Expr, scope: Scope | None) -> sp.Expr:
        return sp.exp(-total)


@dataclass(frozen=True, repr=False)
class Matern32(BuiltIn):
    """(1 + sqrt(3) r) exp(-sqrt(3) r), for Hamiltonians with one derivative."""

    length_scale: LengthScale = None

    def _formula(self, total: sp.Expr, scope: Scope | None) -> sp.Expr:
        rho = sp.sqrt(3) * sp.sqrt(total)
        return (1 + rho) * sp.exp(-rho)


@dataclass(frozen=True, repr=False)
class Matern52(BuiltIn):
    """(1 + sqrt(5) r + 5 r^2 / 3) exp(-sqrt(5) r), for Hamiltonians with two derivatives."""

    length_scale: LengthScale = None

    def _formula(self, total: sp.Expr, scope: Scope | None) -> sp.Expr:
        rho = sp.sqrt(5) * sp.sqrt(total)
        return (1 + rho + rho**2 / 3) * sp.exp(-rho)


@dataclass(frozen=True, repr=False)
class InverseMultiquadric(BuiltIn):
    """(1 + r^2)^(-1/2)."""

    length_scale: LengthScale = None

    def _formula(self, total: sp.Expr, scope: Scope | None) -> sp.Expr:
        return 1 / sp.sqrt(1 + total)


@dataclass(frozen=True, repr=False)
class RationalQuadratic(BuiltIn):
    """(1 + r^2 / (2 alpha))^-alpha. A fit tunes ``alpha`` if it is ``None``."""

    length_scale: LengthScale = None
    alpha: float | None = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None:
            self.__dict__["alpha"] = positive_number(self.alpha, "alpha")

    def _formula(self, total: sp.Expr, scope: Scope | None) -> sp.Expr:
        alpha = scope.setting(scope.name("alpha"), self.alpha) if scope else sp.Symbol("alpha")
        return (1 + total / (2 * alpha)) ** -alpha

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        return replace(super()._filled(values, width), alpha=next(values))  # type: ignore[type-var]


@dataclass(frozen=True, repr=False)
class Polynomial(BuiltIn):
    """(1 + u.v / l^2)^degree, whose functions are the polynomials up to that degree.

    With a ``centre``, which has a number for each feature, u and v are measured from it.
    """

    degree: int
    length_scale: LengthScale = None
    centre: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.degree, numbers.Integral) or not 1 <= self.degree <= MAX_DEGREE:
            raise DeclarationError(
                f"The degree must be a whole number from 1 to {MAX_DEGREE}, but got {shown(self.degree)}."
            )
        self.__dict__["degree"] = int(self.degree)
        if self.centre is not None:
            self.__dict__["centre"] = _finite(self.centre, "centre")

    def _summands(self, width: int, scope: Scope) -> list[sp.Expr]:
        if self.centre is not None and len(self.centre) != width:
            raise DeclarationError(f"{self} needs a centre of {width} numbers, one for each feature.")
        centre = [scope.setting(scope.name("c"), x, signed=True) for x in self.centre or ()] or [0] * width
        points = zip(numbered("u", width), numbered("v", width), centre, strict=True)
        return [(u - c) * (v - c) for u, v, c in points]

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        filled: Any = super()._filled(values, width)
        return replace(filled, centre=self.centre and [next(values) for _ in self.centre])

    def _formula(self, total: sp.Expr, scope: Scope | None) -> sp.Expr:
        return (1 + total) ** self.degree

    def _latex(self) -> str:
        return rf"\left(1 + u \cdot v / l^2\right)^{{{self.degree}}}"


@dataclass(frozen=True, repr=False)
class Cosine(Kernel):
    """cos(k.(u - v)), for a plane wave. A Gaussian factor lets its amplitude and its phase drift."""

    wavevector: Sequence[float]

    def __post_init__(self) -> None:
        self.__dict__["wavevector"] = _finite(self.wavevector, "wavevector")

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        if (width := len(features)) != len(self.wavevector):
            raise DeclarationError(f"{self} needs a wavevector of {width} numbers, one for each feature.")
        wavevector = [scope.setting(scope.name("k"), k, signed=True) for k in self.wavevector]
        phases = zip(wavevector, numbered("u", width), numbered("v", width), strict=True)
        return [Term((features,), sp.cos(sp.Add(*(k * (u - v) for k, u, v in phases))))]

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        return Cosine([next(values) for _ in self.wavevector])

    def __repr__(self) -> str:
        return f"Cosine(wavevector={_brief(self.wavevector)})"

    def _latex(self) -> str:
        return r"\cos\left(k \cdot (u - v)\right)"


def with_length_scale(kernel: Kernel, length_scale: Any) -> Kernel:
    """The kernel with this length scale wherever it has none, or else in place of those that it has.

    Of a typed kernel, the length scale is its one parameter that is ``None``, or else its only parameter.
    """

    def filled(piece: Kernel, replacing: bool) -> Kernel | None:
        if isinstance(piece, BuiltIn) and (replacing or piece.length_scale is None):
            return replace(piece, length_scale=length_scale)  # type: ignore[type-var]
        if isinstance(piece, Typed):
            names = [symbol for symbol, value in piece.parameters.items() if replacing or value is None]
            if len(names) == 1:
                values: Any = piece.parameters | {names[0]: positive_number(length_scale, "the length scale")}
                return piece._filled(iter(values.values()), 0)
        return None

    for replacing in (False, True):
        change = partial(filled, replacing=replacing)
        if any(map(change, kernel.pieces())):
            return kernel.mapped(change)
    raise DeclarationError(f"{kernel} has no length scale. Leave the parameter that is one as None.")
