"""Races against other decoders. Run `python -m benchmarks --help`."""
