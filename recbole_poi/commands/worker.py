"""What a process for runs does first. It has not imported torch yet."""

import os
import sys
import threading
import time
from importlib import import_module

import psutil
from tqdm import tqdm

from recbole_poi.own_process import never_collected


def start_worker(parent: int) -> None:
    def leave_with_parent() -> None:
        """Or it would go on writing to a folder that nobody holds."""
        while (found := psutil.Process().parent()) and found.pid == parent:
            time.sleep(0.2)
        os._exit(1)

    sys.stdout = sys.stderr  # a user's model may print, and stdout is for results
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    threading.Thread(target=leave_with_parent, daemon=True).start()
    with never_collected():
        import_module("recbole_poi.commands.processes")
