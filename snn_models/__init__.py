"""The ES-ImageNet paper's neurons and networks, for snnTorch, and their training."""

import lazy_loader

# At once: if its folder, which has the same name, were imported later, it would take its place.
from .export import export as export

# The names in __init__.pyi load on first use, so that the command answers without importing torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
