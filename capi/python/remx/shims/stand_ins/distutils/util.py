"""Yes and no as text, and the platform's name."""

from sysconfig import get_platform

__all__ = ["get_platform", "strtobool"]

_ANSWERS = (("n", "no", "f", "false", "off", "0"), ("y", "yes", "t", "true", "on", "1"))


def strtobool(val: str) -> int:
    for truth, spellings in enumerate(_ANSWERS):
        if val.lower() in spellings:
            return truth
    raise ValueError(f"invalid truth value {val!r}")
