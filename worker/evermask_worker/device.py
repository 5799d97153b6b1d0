"""Which hardware runs SAM, and the settings that suit it."""

import platform
from dataclasses import dataclass

import torch

from evermask.errors import InvalidInput


@dataclass(frozen=True)
class Device:
    place: torch.device
    dtype: torch.dtype
    """Of the large matrix products. The residual stream and the norms are always float32."""
    flash_attention: bool
    """Whether torch's own attention kernel is the fast one here. See `sam.attention`."""
    name: str

    def autocast(self) -> torch.autocast:
        """For a library's layers. It is the thread's state, so never yield inside it."""
        return torch.autocast(self.place.type, self.dtype, enabled=self.dtype != torch.float32)

    def narrow(self, *modules: torch.nn.Module) -> None:
        """Convert the linear layers' weights once, which `autocast` would do at every call."""
        for layer in torch.nn.ModuleList(modules).modules():
            if isinstance(layer, torch.nn.Linear):
                layer.to(self.dtype)

    def __str__(self) -> str:
        return f"{self.place} ({self.name}) in {str(self.dtype).removeprefix('torch.')}"


def finite(result: torch.Tensor) -> torch.Tensor:
    """NaN compares false with everything, so it would pass for an empty mask."""
    if not result.sum().isfinite():
        raise InvalidInput("The forward pass overflowed. Use another module, or --precision float32.")
    return result


def choose_device(device: str = "auto", precision: str = "auto") -> Device:
    """CUDA when present, and bfloat16 where the hardware has it: emulated, it loses to float32."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InvalidInput("CUDA was asked for, but torch finds no CUDA device. Use --device cpu.")
    if device != "cpu" and torch.cuda.is_available():
        place, name, amx = torch.device("cuda"), torch.cuda.get_device_name(), False
        best = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    else:
        has = torch.cpu.get_capabilities()
        place, name = torch.device("cpu"), has.get("cpu_name", platform.machine())
        amx = bool(has.get("amx_bf16"))
        best = torch.bfloat16 if amx or has.get("avx512_bf16") else torch.float32
    dtype = best if precision == "auto" else getattr(torch, precision)
    return Device(place, dtype, place.type == "cuda" or (amx and dtype == torch.bfloat16), name)
