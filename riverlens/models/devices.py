"""Where training runs."""

import os

import torch

from riverlens.core.errors import RiverlensError

_GPU_WORKERS = 8


def choose_device(wanted: str) -> str:
    """`wanted` is auto, cpu or cuda."""
    if wanted == "cuda" and not torch.cuda.is_available():
        raise RiverlensError("PyTorch finds no NVIDIA GPU. Install its CUDA build, or give --device cpu.")
    return "cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu"


def loader_workers(device: str) -> int:
    """The processes that prepare batches. On a CPU they would only take cores from the training."""
    return min((os.cpu_count() or 1) - 1, _GPU_WORKERS) if device == "cuda" else 0


def half_precision(device: str) -> torch.autocast:
    """Only where the hardware has it: imitated, it is many times slower than single precision."""
    native = torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device, torch.bfloat16, native)
