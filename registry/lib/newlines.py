"""Line breaks in the text that a browser posts."""


def with_unix_newlines(text: str) -> str:
    """Undo the CRLF with which a browser posts each line break."""
    return text.replace("\r\n", "\n")
