"""Finding strong gravitational lenses with neural networks."""

import time
from typing import Any

__version__ = "0.4.0"

# Source files newer than this may differ from the code that is running.
IMPORT_TIME = time.time()


def __getattr__(name: str) -> Any:
    """`lenslib.search` is imported on first use, so that `import lenslib` takes no time."""
    if name != "search":
        raise AttributeError(f"module 'lenslib' has no attribute {name!r}")
    from lenslib.searching.search import search

    return search
