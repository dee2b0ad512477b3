"""A scenario in, a run folder out.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that `learning`
and `topology` can import `sim.core` without the rest.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
