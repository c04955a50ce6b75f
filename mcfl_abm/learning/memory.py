"""The error for a model or a table that does not fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mcfl_abm.errors import InputError


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError, InputError) as error:
        # An error inside a network arrives wrapped, with advice to mend that network's code.
        cause = error.__cause__ if isinstance(error, InputError) else error
        is_on_cpu = isinstance(cause, RuntimeError) and "DefaultCPUAllocator" in str(cause)
        if not (is_on_cpu or isinstance(cause, MemoryError | torch.cuda.OutOfMemoryError)):
            raise
        raise InputError(
            "Training ran out of memory. Use a smaller model (training.hidden), fewer rows "
            "(owners.sizes), smaller images (data.image_size) or a smaller training.batch_size."
        ) from None
