"""The one error that means a user's mistake."""


class WiltwatchError(Exception):
    """Input that cannot be used. The message says what was found and how to fix it."""
