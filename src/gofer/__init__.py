"""gofer: a small runtime for LLM agents that finish."""

import lazy_loader

# The public names are listed in `__init__.pyi`. A program loads only those that it uses.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
