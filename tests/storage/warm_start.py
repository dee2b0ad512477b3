"""Loaded by a fork server, so that its children need not import libraries or set numba up."""

import numba

import learning.grounded.population  # noqa: F401
import sim  # noqa: F401

numba.njit(lambda: 0)()
