"""Counts and messages as short text that is safe to print."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(message: str, width: int = 200) -> str:
    """Returns the message without line breaks or control characters, and with its middle cut out if it is long."""
    text = "".join(c if c.isprintable() else "?" for c in " ".join(message.split()))
    return text if len(text) <= width else f"{text[: width // 2]} ... {text[-width // 2 :]}"
