"""Run a plan: reserve its scratch, and hand each frame to the kernels."""
