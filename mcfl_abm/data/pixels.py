"""Crop and scale images, within the limit on memory."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mcfl_abm.data.records import MAX_CELLS
from mcfl_abm.errors import InputError


def check_cells(name: str, shape: Sequence[int], are_bytes: bool) -> None:
    limit = MAX_CELLS * (8 if are_bytes else 1)
    if math.prod(shape) > limit:
        raise InputError(
            f"{name} has {math.prod(shape):,} numbers, and the limit is {limit:,}. "
            "Use fewer samples, or a smaller data.image_size."
        )


def resized(images: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    """Crop and scale (rows, channels, height, width) to a square."""
    if images.shape[2:] == (side, side):
        return images
    check_cells("The resized data", (*images.shape[:2], side, side), are_bytes=True)
    return np.array([[square(Image.fromarray(plane), side) for plane in one] for one in images])


def square(image: Image.Image, side: int) -> NDArray[np.uint8]:
    return np.asarray(ImageOps.fit(image, (side, side), Image.Resampling.BILINEAR))
