"""The lock of what a process has only one of: its loaded code and its pool of workers."""

import os
import sys
import threading

LOCK = threading.RLock()
"""It is held briefly, and never by another thread in a forked child."""

if sys.platform != "win32":
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
