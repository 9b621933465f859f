"""Finding strong gravitational lenses with neural networks."""

import time

__version__ = "0.1.0"

# Source files newer than this may differ from the code that is running.
IMPORT_TIME = time.time()
