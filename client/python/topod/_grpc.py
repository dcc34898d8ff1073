"""grpcio, imported so that it can share a process with JAX.

jaxlib and grpcio 1.78 both initialise Abseil's log. Where they share one Abseil, as conda-forge's
builds do, grpcio's call aborts the process if it is the second.
"""

# mypy: disable-error-code="import"

import os
import sys

if "jaxlib" in sys.modules:
    os.environ.setdefault("GRPC_PYTHON_DISABLE_ABSL_INIT_LOG", "1")

import grpc  # noqa: E402

__all__ = ["grpc"]
