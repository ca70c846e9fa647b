"""Replacing NaN and infinite pixels."""

import numpy as np

from acutance.core.arrays.array_types import Pixels


def fill_non_finite(planes: Pixels) -> Pixels:
    """Return (..., h, w) `planes` with each NaN or infinity replaced by the nearest finite pixel."""
    if np.isfinite(planes).all():
        return planes
    from scipy.ndimage import distance_transform_edt

    result = np.array(planes, order="C")
    for plane in result.reshape(-1, *planes.shape[-2:]):
        is_invalid = ~np.isfinite(plane)
        if is_invalid.all():
            plane[:] = 0
        elif is_invalid.any():
            rows, columns = distance_transform_edt(is_invalid, return_distances=False, return_indices=True)
            plane[is_invalid] = plane[rows[is_invalid], columns[is_invalid]]
    return result
