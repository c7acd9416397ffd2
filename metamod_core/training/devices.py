"""Choosing a device, and tuning for it."""

import logging
import os
import platform
import shutil
from types import ModuleType

import torch

from metamod_core.allocator import keep_freed_pages
from metamod_core.errors import InputError, choose

log = logging.getLogger(__name__)

INSTALL = "Install a build of torch for it, from https://pytorch.org/get-started/locally/"


def pick_device(name: str | None) -> torch.device:
    """With no name, the first device that works."""
    obstacles = {"cuda": _cuda_obstacle, "mps": _mps_obstacle, "cpu": lambda: None}
    for kind in [name] if name else obstacles:
        obstacle = choose("device", kind, obstacles)()
        if not obstacle:
            break
        if name:
            raise InputError(f"Can't use {name}: {obstacle}")
        if kind == "cuda" and shutil.which("nvidia-smi"):  # only someone with an NVIDIA driver expects CUDA
            log.warning("Not using the GPU: %s", obstacle)
    return torch.device(kind, torch.cuda.current_device()) if kind == "cuda" else torch.device(kind)


def tune_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    elif device.type == "cpu":
        keep_freed_pages()


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return "Apple GPU"
    return f"{torch.cpu.get_capabilities().get('cpu_name') or platform.machine()}, {torch.get_num_threads()} thread(s)"


def random_of(device: torch.device) -> ModuleType:
    """The module that gets and sets the device's random state."""
    return torch if device.type == "cpu" else torch.get_device_module(device)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def first_line(error: Exception) -> str:
    """torch's errors run to pages of advice for its own developers."""
    cause = getattr(error, "inner_exception", error)  # the compiler wraps the errors of its tools
    return next(filter(None, str(cause).splitlines()), type(cause).__name__).rstrip(".")


def _cuda_obstacle() -> str | None:
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a CPU-only build, as PyPI's is on Windows. {INSTALL}"
    if not torch.cuda.is_available():
        return f"torch finds no GPU with a driver for CUDA {torch.version.cuda}. CUDA 13 needs driver 580 or later."
    try:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))  # torchrun numbers a machine's processes
        torch.ones(1, device="cuda").item()  # a GPU counts as available even if the build has no kernels for it
    except RuntimeError as error:
        advice = f" {INSTALL}" if "kernel image" in str(error) else ""
        return f"torch {torch.__version__} can't run on it ({first_line(error)}).{advice}"
    return None


def _mps_obstacle() -> str | None:
    return None if torch.backends.mps.is_available() else "torch finds no Apple GPU here."
