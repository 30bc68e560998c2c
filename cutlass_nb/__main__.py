import sys

from cutlass_nb.cli import main

if __name__ == "__main__":
    sys.exit(main())
