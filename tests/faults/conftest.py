"""The faults whose operators or iterators remx does not have yet. Strict: one that passes fails."""

import pytest

MISSING = {
    "test_roi_align_": "_contrib_ROIAlign",
}


def pytest_collection_modifyitems(items):
    for item in items:
        for prefix, name in MISSING.items():
            if item.path.name == "test_known_faults.py" and item.name.startswith(prefix):
                item.add_marker(pytest.mark.xfail(reason=f"{name} is not implemented", strict=True))
