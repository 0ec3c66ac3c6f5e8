"""Runs a command until standard input closes, which it does when the parent dies, even by `kill -9`."""

import os
import subprocess
import sys
import threading

GRACE = 20  # seconds to stop cleanly


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        child.terminate()
        threading.Event().wait(GRACE)
        child.kill()

    threading.Thread(target=stop_with_parent, daemon=True).start()
    sys.exit(child.wait())


if __name__ == "__main__":
    main()
