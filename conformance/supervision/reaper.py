"""A script that outlives the driver: when its input ends, it ends the workers' process groups and removes a folder.

Each line of input is a group's id, negated once the driver has ended that group itself.
"""

import os
import shutil
import sys
import time
from contextlib import suppress


def main(folder: str) -> None:
    groups: set[int] = set()
    for number in map(int, sys.stdin):
        groups = groups | {number} if number > 0 else groups - {-number}
    for group in groups:
        with suppress(OSError):
            if sys.platform != "win32":
                os.killpg(group, 9)
    for _ in range(20):  # a dying worker may still write, or on Windows hold a file open
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
