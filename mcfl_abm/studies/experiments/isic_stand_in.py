"""A stand-in for Fed-ISIC2019: pictures of clothes, held as the six centres hold their classes."""

from pathlib import Path
from typing import Any

import numpy as np

from mcfl_abm.data.sources import read_source
from mcfl_abm.errors import InputError
from mcfl_abm.scenario.population import HOSPITALS, largest_remainders
from mcfl_abm.scenario.schema import Data
from mcfl_abm.store.folder import durable, writing_to

# Images by centre and diagnosis (MEL, NV, BCC, AK, BKL, DF, VASC, SCC), from FLamby's split file.
CLASS_COUNTS = np.array(
    [
        [2857, 4206, 2809, 737, 1138, 124, 111, 431],
        [24, 3720, 2, 0, 124, 30, 54, 0],
        [680, 1832, 211, 21, 475, 51, 82, 11],
        [342, 803, 296, 109, 490, 30, 3, 186],
        [215, 415, 0, 0, 189, 0, 0, 0],
        [67, 350, 5, 0, 10, 4, 3, 0],
    ]
)
# The garments that play each diagnosis. NV has more images than any one garment, so it takes two.
_GARMENTS = ((0,), (1, 8), (2,), (3,), (4,), (5,), (6,), (7,))
_TRAINING_IMAGES, _SIDE = 1200, 14  # Small enough for a CPU.


def stand_in(source: Path, file: Path) -> dict[str, Any]:
    """Save the stand-in as `file`, and return the sections of a scenario that trains on it."""
    if not source.exists():
        raise InputError(
            "Give Fed-ISIC2019's folder as --data. For the stand-in, install Debian's "
            "dataset-fashion-mnist, or give a folder with Fashion-MNIST's IDX files as --data."
        )
    records = read_source(Data(str(source)))
    assert records.array is not None
    stocks = [np.flatnonzero(np.isin(records.targets, own)) for own in _GARMENTS]
    # A smaller source gives fewer images in the same proportions.
    scale = min(1, *(np.array([len(stock) for stock in stocks]) / CLASS_COUNTS.sum(0)))
    counts = (CLASS_COUNTS * scale).astype(np.int64)
    if counts.sum() < 2 * _TRAINING_IMAGES:
        raise InputError(
            f"{source} has too few images of some class for the stand-in. "
            "Give a folder with Fashion-MNIST's 60,000 training images."
        )
    rows = np.concatenate([stock[:n] for stock, n in zip(stocks, counts.sum(0), strict=True)])
    diagnoses, centres = np.divmod(np.repeat(np.arange(counts.size), counts.T.ravel()), len(counts))
    images = records.array[rows].reshape(-1, *records.shape)
    with writing_to(file.parent), durable(file) as opened:
        np.savez(opened, x=images, y=diagnoses, owner=[f"centre {k + 1}" for k in centres])
    return {
        "data": {"source": str(file), "image_size": _SIDE},
        "owners": {"sizes": largest_remainders(_TRAINING_IMAGES, HOSPITALS).tolist()},
    }
