"""The `neuro_net.v1` contract over gRPC: both ends, and the translation between them."""

import os

# gRPC's core writes to stderr about matters that reach us as errors anyway. It reads this when it loads.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
