"""``python -m noisydyn`` is the ``noisydyn`` command."""

from noisydyn.cli import main

if __name__ == "__main__":
    main()
