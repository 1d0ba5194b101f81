"""The default kernel of a fit to velocities: searches for its structure, on ever larger samples."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import scipy
import sympy as sp
from tqdm import tqdm

from symham.declare.kernel import Kernel
from symham.dynamics.field import Field
from symham.kernels import Gaussian, Matern52
from symham.learning.evidence import Evidence, Samples
from symham.learning.frames import Frames
from symham.learning.panel import Panel
from symham.learning.pieces import Piece, summed
from symham.learning.scoring import TRIAL_WORK
from symham.learning.screening import Screening
from symham.learning.structure import FEW, Search
from symham.learning.variables import Variables
from symham.runtime.progress import progress
from symham.solvers.sources import spread_choice

_WORK = 8e10  # Floating-point operations: a few seconds.
_FIRST_SAMPLES, _FIRST_ROWS, _MOST_SAMPLES, _MOST_ROWS = 2000, 8000, 64_000, 400_000
_MOST_SWEEPS = 12
_FEW_ROWS, _FEW_OUTLIERS = 200, 4
_SPARSE = 3 * FEW  # Samples, which in several variables agree too weakly on what is left.
_WINDOWS = 3
_CLEARLY, _NEGLIGIBLE, _SMALL = 4.0, 1e-9, 1e-7  # A ratio of squared errors, and two such errors.


def chosen_kernel(plain: Field, evidence: Evidence, estimated: Sequence[sp.Symbol]) -> Kernel:
    """A kernel with a number for every setting. That of ``plain`` must see the chart's features."""
    d = plain.system.dimension
    largest = min(evidence.groups, _MOST_SAMPLES, _MOST_ROWS // d)
    samples, variables = _samples(evidence, largest), _variables(plain, evidence, largest)
    size = min(largest, max(min(_FIRST_SAMPLES, _FIRST_ROWS // d), _FIRST_SAMPLES // 3))

    with progress("Choosing a kernel") as bar:
        first = Panel.first(plain, samples.at_most(size), estimated)
        search = _beside_other_noise(_afresh(variables, first, _WORK, bar), first, bar)
        while True:
            # Finer terms show only in more samples, which low ranks can afford.
            costs = [len(t.columns.components) * (1.5 * t.columns.rank) ** 2 for t in search.terms.values()]
            more = int(min(TRIAL_WORK / max(costs, default=1), 8 * size, largest))
            if more < min(2 * size, largest) or size == largest or search.left < 0:
                break
            search = _settled(
                _moved(search, Panel.first(plain, samples.at_most(size := more), estimated)), bar
            )
        if search.panel.count <= _SPARSE and search.couple(_WORK / 16):
            search = _settled(search, bar)
        if search.panel.observed.size <= _FEW_ROWS or not search.variances:
            search = _beside_one_piece(search)
        search = _beside_rougher(_beside_merged(_beside_whole_blocks(search), bar))
        variances = dict(search.variances)
        for piece in [piece for piece, term in search.terms.items() if term.truncated]:
            del variances[piece]
            variances.update(_at_full_rank(search, piece))
    return summed(variances or {Piece.radial(tuple(sorted(variables.preferred)), 2): 1.0}, variables)


def kernel_on_logarithms(plain: Field, evidence: Evidence) -> Kernel | None:
    """A smooth one on all features, with a logarithm in place of each that has one, if any has."""
    variables = _variables(plain, evidence, _FIRST_SAMPLES)
    group = tuple(max(v, variables.twins.get(v, v)) for v in variables.preferred)
    return Piece.radial(group, 2).kernel(variables) if variables.twins else None


def _variables(plain: Field, evidence: Evidence, count: int) -> Variables:
    least = evidence.states.min(axis=0) if isinstance(evidence, Samples) else np.zeros(plain.system.dimension)
    return Variables(plain.system.chart, Frames(plain, evidence.at_most(count).states).points(0), least)


def _samples(evidence: Evidence, count: int) -> Samples:
    samples = evidence.at_most(count)
    assert isinstance(samples, Samples)
    return samples


def _moved(search: Search, panel: Panel, budget: float | None = None) -> Search:
    noise = search.noise * (search.panel.sizes / panel.sizes) ** 2
    return Search(search.variables, panel, search.variances, noise, search.polished, budget or search.left)


def _afresh(variables: Variables, panel: Panel, budget: float, bar: tqdm, **options: Any) -> Search:
    search = Search(variables, panel, {}, np.ones(len(panel.sizes)), {}, budget)
    search.begin()
    return _settled(search, bar, **options)


def _settled(search: Search, bar: tqdm, patience: int = 0, growing: bool = True) -> Search:
    """Sweep, and after so many sweeps screen too, until neither changes anything."""
    changed = True
    for sweeps in range(_MOST_SWEEPS):
        panel = search.panel
        if patience <= sweeps < _MOST_SWEEPS // 2:
            screening = panel.rescreened(
                search.weighings, search.is_white(), sweeps < _MOST_SWEEPS // 4, growing
            )
            panel = panel if screening.is_like(panel.screening) else panel.under(screening)
        if panel is not search.panel:
            search, changed = _moved(search, panel), True
        if search.left < 0 or not (changed or sweeps < patience):
            break
        if not (changed := search.sweep()) and (rippled := _beside_waves(search)) is not search:
            search, changed = rippled, True
        bar.update()
    return search


def _beside_waves(search: Search) -> Search:
    """Waves can also patch the wiggles that a smooth piece leaves, but those end with the samples."""
    other = copy(search)
    if not other.ripple():
        return search
    other.sweep()
    ratios = (other.left_out_errors() + _NEGLIGIBLE) / (search.left_out_errors() + _NEGLIGIBLE)
    return other if np.log(ratios).sum() < 0 else search


def _beside_other_noise(search: Search, first: Panel, bar: tqdm) -> Search:
    """A structure and a screening can each make up for the other's mistake, so each is tried without it."""
    found, rivals = search.panel.screening, [search]
    afresh = partial(_afresh, search.variables, bar=bar, patience=2)
    if np.any(found.aside > first.screening.aside):
        rivals.append(afresh(search.panel, _WORK / 2))
    if np.any(first.screening.aside > found.aside):  # A poor early fit may have taken back true outliers.
        rivals.append(afresh(first, _WORK / 8))
    if found.growth is not None or 0 < found.aside.sum() <= _FEW_OUTLIERS:
        plain = Screening(found.aside & (found.aside.sum() > _FEW_OUTLIERS))
        rivals.append(afresh(first.under(plain), _WORK / 8, growing=False))
    best = min(rivals, key=attrgetter("full_score"))
    if doubts := best.panel.doubts(best.weighings):
        best = min(best, afresh(first.under(doubts), _WORK / 8), key=attrgetter("full_score"))
    return best


def _beside_one_piece(search: Search) -> Search:
    """Few samples may pay for no single piece of a sum, and yet for one piece that sees everything."""
    piece = Piece.radial(tuple(sorted(search.variables.preferred)), 1)
    other = _without(search, search.variances, _WORK)
    if other.attempt(new=[piece], price=-1e9) > 0:
        other.polish(piece)
        other.scan(piece.group)
        other.sweep()
    return other if other.score < search.score or not search.variances else search


def _beside_whole_blocks(search: Search) -> Search:
    """A function that does not separate can lure the search into many narrow pieces, where one would do."""
    variables = search.variables
    for block in list(search.blocks.values()):
        patches = [piece for piece in block.pieces if piece.degree not in (1, 2)]
        features = variables.columns(tuple(v for piece in patches for v in piece.group))
        group = tuple(sorted(v for v in variables.preferred if features & variables.columns((v,))))
        is_wide = any(len(variables.columns(piece.group)) > 1 for piece in patches)
        is_there = any(piece.group == group and not piece.degree for piece in patches)
        if len(patches) < 2 or len(group) < 2 or is_there or search.is_exact(group):
            continue
        if not (is_wide or search.panel.count < FEW):
            continue
        other = _without(search, patches, _WORK / 2)
        if other.attempt(new=[piece := Piece.radial(group, 1)]) > 0:
            other.polish(piece, regrouping=False)
        if other.score < search.score:
            (search := other).sweep()
    return search


def _beside_merged(search: Search, bar: tqdm) -> Search:
    """A radius or a direction may do the work of several wide pieces, though not that of any one of them."""
    for block in list(search.blocks.values()):
        wide = [piece for piece in block.pieces if len(piece.group) > 1 and piece.degree not in (1, 2)]
        groups = [piece.group for piece in wide if not piece.degree]
        # A quadratic may imitate it too, and a wide piece may have dropped a variable of little weight.
        if any(len(piece.group) > 2 for piece in block.pieces) and len(every := search.inexact()) > 2:
            groups.append(tuple(sorted(every)))
        if groups := list(filter(search.variables.are_linear, dict.fromkeys(groups))):
            other = _without(search, wide, _WORK / 4)
            if sum(map(other.merge, groups)) or other.score < search.score:
                search = min(search, _settled(other, bar, _MOST_SWEEPS // 2), key=lambda each: each.score)
    return search


def _without(search: Search, pieces: Collection[Piece], budget: float) -> Search:
    variances = {piece: x for piece, x in search.variances.items() if piece not in pieces}
    return Search(search.variables, search.panel, variances, np.ones(len(search.noise)), {}, budget)


def _beside_rougher(search: Search) -> Search:
    """The likelihood counts digits, so it favours the dense samples. The error is made where they thin out.

    A Gaussian that is short enough for the former can swing wide there, and samples left out will tell.
    """
    for block in list(search.blocks.values()):
        smooth = [piece for piece in block.pieces if piece.shape is Gaussian]
        noise, components = block.weighing.noise.sum(), block.weighing.components
        if not smooth or (error := _left_out(search, components)) < _CLEARLY * noise + _SMALL:
            continue
        other = _without(search, smooth, _WORK / 4)
        for group in dict.fromkeys(search.variables.unwarped(piece.group) for piece in smooth):
            if other.attempt(new=[piece := replace(Piece.radial(group, 1), shape=Matern52)]) > 0:
                other.polish(piece, regrouping=False)
        if _CLEARLY * _left_out(other, components) < error:
            search = other
    return search


def _left_out(search: Search, components: list[int]) -> float:
    return float(search.left_out_errors()[components].sum())


def _at_full_rank(search: Search, piece: Piece) -> dict[Piece, float]:
    """A piece that the limit on rank cut short is varied on samples few enough for all its rank.

    Short scales show only among close samples, so those come from a few windows.
    """
    count = int(TRIAL_WORK ** (1 / 3) / len(search.sampled.components(piece.group)))
    panel, kept = search.panel, np.flatnonzero(~search.panel.screening.aside)
    if piece.power < -1 and count < len(kept):
        points = search.sampled.points(piece.group)[kept]
        centres = points[spread_choice(len(points), _WINDOWS)]
        chosen = kept[np.unique(scipy.spatial.cKDTree(points).query(centres, count // _WINDOWS + 1)[1])]
    else:
        chosen = kept[spread_choice(len(kept), min(count, len(kept)))]
    steadiness = None if panel.screening.steadiness is None else panel.screening.steadiness[chosen]
    screening = Screening(np.zeros(len(chosen), bool), panel.screening.growth, steadiness)
    small = _moved(
        search, Panel(panel.dynamics, panel.samples.take(chosen), panel.estimated, screening), _WORK / 2
    )
    small.polished, small.keeps_variables = {}, True  # The other pieces were weighed beside those.
    varied = small.polish(piece, regrouping=False)
    # Fewer samples favour a longer scale, and so did the limit on rank.
    if varied.shape is piece.shape and varied.power > piece.power:
        return {piece: search.variances[piece]}
    return {varied: small.variances[varied]}
