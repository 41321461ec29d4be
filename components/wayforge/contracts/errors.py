"""Errors that users are meant to read."""


class InputError(Exception):
    """Something the user gave cannot be used. The message names it, the cause and the fix."""
