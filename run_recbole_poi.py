"""Train and test one model: the same as `recbole-poi run`."""

import sys

from recbole_poi.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
