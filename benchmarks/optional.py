"""Peers that may be missing, as not every one can be installed on every board."""

from functools import cache
from importlib import import_module


@cache
def peer_module(name):
    """None if it is missing, which is said once."""
    try:
        return import_module(name)
    except ImportError as error:
        print(f"Left out of the races: {name} ({error})", flush=True)
        return None
