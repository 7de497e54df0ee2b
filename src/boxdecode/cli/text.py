"""Text for the terminal. Names from files and models must not act as escape codes."""

import sys


def printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def complain(message: str) -> None:
    print(f"boxdecode: {printable(' '.join(message.split()))}", file=sys.stderr)
