"""Rewrites a model of format 1 in the present schema. It moves JSON about, and builds nothing."""

import math
from typing import Any

_KINDS = {
    "System": "general",
    "PoissonSystem": "poisson",
    "LagrangianSystem": "lagrangian",
    "Gaussian": "gaussian",
    "Matern32": "matern32",
    "Matern52": "matern52",
    "InverseMultiquadric": "inverse_multiquadric",
    "RationalQuadratic": "rational_quadratic",
    "Polynomial": "polynomial",
    "Kernel": "formula",
    "Constant": "constant",
    "Sum": "sum",
    "Product": "product",
    "OnSites": "sites",
    "Averaged": "average",
    "Samples": "velocities",
    "Integrals": "integrals",
}
_DYNAMICS = [
    "system",
    "known",
    "kernel",
    "expansions",
    "forces",
    "force_coefficients",
    "constants",
    "casimir_correction",
]


def migrated(tagged: Any) -> dict[str, Any]:
    """Format 1 had one flat record for a model, and tagged every value with its type."""
    flat = _untagged(tagged, {"floats": 0, "integers": 0})
    dynamics = {key: flat.pop(key) for key in _DYNAMICS}
    evidence, reduction = flat.pop("samples"), flat.pop("reduction")
    if evidence and evidence["kind"] == "velocities":
        evidence["noise"] = {"scales": evidence.pop("scales")}
    training = evidence and {"evidence": evidence, "reduction": reduction}
    return {"dynamics": dynamics, "report": flat, "training": training}


def _untagged(item: Any, starts: dict[str, int]) -> Any:
    """Each array took the next numbers of its pool, which ``starts`` follows."""
    if isinstance(item, list):
        return [_untagged(part, starts) for part in item]
    if not isinstance(item, dict):
        return item
    [(tag, content)] = item.items()
    if tag in starts:
        start, starts[tag] = starts[tag], starts[tag] + math.prod(map(int, content))
        return {"start": start, "shape": content}
    if tag in ("expression", "tuple", "dict"):
        return _untagged(content, starts)
    keys = {key: _untagged(part, starts) for key, part in content.items()}
    return {"kind": _KINDS[tag], **keys} if tag in _KINDS else keys
