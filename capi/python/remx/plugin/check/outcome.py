"""What a check says about an operator."""

from dataclasses import dataclass
from enum import IntEnum

SHAPES, TYPES, GRADIENT, ADD = "shapes", "types", "gradient", "add"
IN_PLACE, EMPTY, HYBRIDIZED = "in place", "empty", "hybridized"
SECOND_DERIVATIVE = "second derivative"
CHECKS = [SHAPES, TYPES, GRADIENT, SECOND_DERIVATIVE, ADD, IN_PLACE, EMPTY, HYBRIDIZED]


class Verdict(IntEnum):
    """Over the calls of one operator, the greatest counts."""

    NOT_APPLICABLE = 0
    NOT_CHECKED = 1
    PASSED = 2
    FAILED = 3


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reason: str = ""


class Stop(Exception):
    """Ends a check that does not pass."""

    verdict: Verdict


class NotApplicable(Stop):
    verdict = Verdict.NOT_APPLICABLE


class NotChecked(Stop):
    verdict = Verdict.NOT_CHECKED


class Failed(Stop):
    verdict = Verdict.FAILED
