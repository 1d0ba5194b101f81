"""`symham export`."""

from argparse import Namespace

from symham.cli.models import dynamics_of
from symham.cli.outputs import check_output, write_source
from symham.export.models import exported_source


def run(options: Namespace) -> None:
    check_output(options.output, options.model)
    write_source(options, exported_source(dynamics_of(options)))
