"""Figures for papers. Each is a `Chart`, which carries the frame that it draws."""

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped]

if TYPE_CHECKING:
    from sim.analysis.plots import comparison, dynamics, languages, society, words

__all__ = ["comparison", "dynamics", "languages", "society", "words"]
__getattr__, _, _ = lazy_loader.attach(__name__, __all__)
