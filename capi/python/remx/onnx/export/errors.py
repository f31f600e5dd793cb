"""What cannot be exported."""

from ...errors import UserError


class Unsupported(Exception):
    """One layer cannot be exported. The message says why, and leaves out which."""


class ExportError(UserError, NotImplementedError, AttributeError):
    """Lists each such layer. The frontend's own exporter raised the last two classes."""
