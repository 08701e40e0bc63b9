"""LangChain's classic agent API. It is built on the rest, which never imports it."""

import lazy_loader  # type: ignore[import-untyped]

# `gofer.hub` is looked up as an attribute of this package.
__getattr__ = lazy_loader.attach(__name__, ["hub"])[0]
