"""What the kernels are written in, and what builds them into libraries. Wheels leave it out.

Nothing here knows about detection.
"""
