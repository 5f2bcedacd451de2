"""`specimens` and `alterations` are also scripts, so they are imported by their own names."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))
