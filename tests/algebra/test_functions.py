import pytest
import sympy as sp

from symham.algebra.functions import check_compilable
from symham.errors import DeclarationError

q, n = sp.symbols("q n")


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        (1 + sp.sin(sp.elliptic_k(q)), "elliptic_k"),
        (sp.Function("V")(q), "V is not supported"),
        (sp.Integral(sp.exp(-(n**4)), (n, 0, q)), "Integral"),
        (sp.polygamma(n, q), "order of polygamma"),
        (sp.I * q, "I is not a real number"),
        (q + sp.zoo, "zoo"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(expression, named):
    with pytest.raises(DeclarationError, match=f"the Hamiltonian.*{named}"):
        check_compilable(expression, "the Hamiltonian")


def test_any_real_constant_can_be_compiled():
    assert check_compilable(sp.zeta(3) * q + sp.elliptic_k(sp.S.Half) + sp.EulerGamma, "it") is None
