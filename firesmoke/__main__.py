import sys

from firesmoke.cli import main

sys.exit(main())
