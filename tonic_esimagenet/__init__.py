"""ES-ImageNet for Tonic: pictures to events, events to frames, and the dataset itself."""

import lazy_loader

# The names in __init__.pyi load on first use, so that the command answers without importing numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
