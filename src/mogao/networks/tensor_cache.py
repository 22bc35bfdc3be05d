"""Caching of constant tensors, which depend only on sizes and a device."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

MAX_CACHED_TENSORS = 64  # per decorated function


def cache_tensor[**P](build_tensor: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Cache a function's result by its arguments, except under `torch.compile`, which traces the function instead."""
    # Autograd rejects inference tensors, and training reuses the tensors that validation has cached.
    build_outside_inference_mode = torch.inference_mode(False)(build_tensor)
    get_cached_tensor = lru_cache(maxsize=MAX_CACHED_TENSORS)(build_outside_inference_mode)

    def get_tensor(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        if torch.compiler.is_compiling():
            return build_tensor(*args, **kwargs)
        return get_cached_tensor(*args, **kwargs)  # type: ignore[arg-type]

    return get_tensor
