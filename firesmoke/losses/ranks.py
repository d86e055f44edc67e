"""Sums that must cover the whole batch when it is spread over several processes."""

from torch import Tensor, distributed


def sum_over_ranks(value: Tensor) -> Tensor:
    """Every rank must call this at every step, also one without objects, or the job hangs."""
    if distributed.is_available() and distributed.is_initialized():
        value = value.detach().clone()
        distributed.all_reduce(value)
    return value
