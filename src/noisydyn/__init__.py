"""Find the dynamics behind a noisy recording."""

import lazy_loader

# The public names stand in __init__.pyi and load on first use, so importing costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
