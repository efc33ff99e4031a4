"""How accurate is this classifier, and can I trust the error bar?"""

import lazy_loader

# Public names load on first use, so that a command pays only for the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
