"""A model file, its runtime, and all that goes before and after it."""
