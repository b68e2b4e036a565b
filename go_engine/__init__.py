"""The Go engine: rules, network, search and GTP. It does not depend on training or Ray."""

import os

# ONNX Runtime reads this on import. Every module that uses the library imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Torch's allocator on Arm reads this on import. By default it returns idle memory to the system
# within a training step, and the resulting page faults take a tenth of the step on 19x19.
os.environ.setdefault("MIMALLOC_PURGE_DELAY", "1000")  # milliseconds
