"""What the extension cannot read."""

MAX_DIMS = 8


class UnreadableError(Exception):
    """A value cannot be read correctly."""

    def __init__(self, what: str, remedy: str) -> None:
        super().__init__(f"cannot read {what}; {remedy}")
