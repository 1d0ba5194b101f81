"""The wheel holds everything, and works away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from fnmatch import fnmatch

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import symham

FOLDERS = {"symham": "symham", "templates": "symham/templates", "generated": "symham/generated"}
NOT_SHIPPED = ("__pycache__", ".*", "README.md", "ruff.toml")


def is_shipped(path):
    return not any(fnmatch(part, pattern) for part in path.parts for pattern in NOT_SHIPPED)


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from a source distribution of a copy, so that nothing left in the checkout can slip in."""
    copy = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        shutil.copytree(
            repository / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(repository / name, copy)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=copy, check=True)
    return copy / "dist" / f"symham-{symham.__version__}-py3-none-any.whl"


def test_the_wheel_holds_the_source_and_runs_by_itself(repository, wheel, tmp_path):
    sources = {
        f"{package}/{path.relative_to(repository / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for path in (repository / folder).rglob("*")
        if path.is_file() and is_shipped(path.relative_to(repository))
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
        archive.extractall(tmp_path / "site")
    program = (
        "import symham, symham.generated, symham.templates, symham.cli\n"
        "print(symham.__file__, symham.generated.__file__, symham.templates.__file__)\n"
        "symham.cli.main(['generate', 'rigid_body'])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    homes, source = output.split("\n", 1)
    assert homes.count(str(tmp_path / "site")) == 3
    assert "def fit(" in source


def test_the_constraints_pin_every_requirement_of_the_checks(repository):
    project = tomllib.loads((repository / "pyproject.toml").read_text())["project"]
    lines = [line for line in (repository / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    applying = [pin for pin in map(Requirement, lines) if not pin.marker or pin.marker.evaluate()]
    pins = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in applying}
    extras = [items for extra, items in project["optional-dependencies"].items() if extra != "benchmarks"]
    for requirement in (Requirement(item) for items in [project["dependencies"], *extras] for item in items):
        if requirement.name != "symham":
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_ci_runs_the_readme_test_command(repository):
    [command] = re.findall(
        r"^python3 .*pytest.*$", (repository / "README.md").read_text("utf-8"), re.MULTILINE
    )
    assert command in (repository / ".ci" / "run").read_text().splitlines()


def test_the_changelog_opens_with_this_version(repository):
    first = re.search(r"^## (\S+)", (repository / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)
    assert first[1] == symham.__version__
