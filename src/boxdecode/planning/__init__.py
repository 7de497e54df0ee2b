"""The parts of `check_inference`."""
