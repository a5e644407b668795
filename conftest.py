"""The tests keep compiled code in a folder of their own, which their child processes share."""

import os
import tempfile

if "PYTEST_XDIST_WORKER" not in os.environ:
    CACHE = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ["ADJOINT_EXPLORER_CACHE"] = CACHE.name
