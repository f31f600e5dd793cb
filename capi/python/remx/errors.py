"""Mistakes that are the user's to mend. The command line prints them as one line."""


class UserError(Exception):
    """Its message gives the cause and the cure."""


class SetupError(UserError, ImportError):
    """The library or the frontend is not one that remx can run on."""


def last_line(text: object) -> str:
    """MXNet's messages end with the reason, after a traceback."""
    lines = str(text).strip().splitlines()
    return lines[-1].strip().removeprefix("MXNetError: ") if lines else "no message"
