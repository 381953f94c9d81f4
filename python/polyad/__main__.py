"""The `polyad` command."""

import signal
import sys

from polyad import _core


def main() -> int:
    # The command handles Ctrl-C itself, as it does when Cargo installs it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
