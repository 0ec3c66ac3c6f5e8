"""Users' text, on its way to a terminal or a log."""


def printable(text: str) -> str:
    """With no line break or escape code left in it to act as one."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
