"""The Python package, from the checkout."""

import importlib
import sys

from .paths import ROOT

PACKAGE = ROOT / "client" / "python"
sys.path.insert(0, str(PACKAGE))
topod = importlib.import_module("topod")
