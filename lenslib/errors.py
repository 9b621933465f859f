"""Errors that a user can act on, shown without a traceback by the command line."""

from pathlib import Path


class LenslibError(Exception):
    """The request cannot be carried out, for the reason in the message."""


class BadFile(LenslibError):
    """A file that cannot be used. The message names it and the cause."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause
