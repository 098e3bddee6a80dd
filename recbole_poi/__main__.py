import sys

from recbole_poi.cli import main

sys.exit(main())
