"""Keep text from requests and files from acting on a terminal."""


def printable(text: str) -> str:
    """`text` with every control or invisible character written as an escape."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
