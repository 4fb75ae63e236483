"""A quicker start for a process that is tlkit's own, such as the command or one of its workers."""

import atexit
import gc

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_seldom() -> None:
    """Importing torch makes a million lasting objects, which the collector would go through again and again."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def set_imports_aside() -> None:
    """Leave all that is loaded out of later collections. In a user's own program, this does nothing."""
    if gc.get_threshold()[0] == OBJECTS_BETWEEN_COLLECTIONS:
        gc.freeze()
