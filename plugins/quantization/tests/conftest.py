"""Lets the tests here, and the workers that they call, import their networks."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))
