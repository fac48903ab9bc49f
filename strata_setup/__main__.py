import contextlib
import os
import sys

if __name__ == "__main__":
    # `python -m` searches the current folder first, and nothing that lies there is ours to run.
    with contextlib.suppress(ValueError, OSError):
        sys.path.remove(os.getcwd())
    from strata_setup.cli.main import main

    main()
