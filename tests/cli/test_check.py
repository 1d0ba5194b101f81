import json
from pathlib import Path

from symham.cli import main

START = "import sympy as sp, symham as sh\nx, y, u, v, a = sp.symbols('x y u v a')\nsystem = "


def test_check_finds_integrals_and_helps_to_design_a_bracket(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("plane.py").write_text(f"{START}sh.brackets.canonical([x, y, u, v])")
    Path("draft.py").write_text(f"{START}sh.System([x, y, u], sh.hat([y, a * x, 1]), parameters=[a])")

    def printed(command, status=0):
        assert main(["check", *command.split()]) == status
        return capsys.readouterr().out

    facts = json.loads(printed("plane.py --json --hamiltonian u^2+v^2+x^4 --integrals --compatible plane.py"))
    assert facts["integrals"] == ["v"] and facts["candidates"][0]["status"] == "proved"
    assert "2 of 2, a complete set\n  y\n  v" in printed("plane.py --constraint y --constraint v")
    assert "(x, y, u) = 1 - a\nValues for which the Jacobi identity holds:\n  a = 1" in printed(
        "draft.py --solve-jacobi a"
    )
    printed("plane.py --integrals 2", status=2)
