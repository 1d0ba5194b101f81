"""`python -m symham`."""

import sys

from symham.cli import main

sys.exit(main())
