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
    eight_bits: torch.dtype | None = None
    """Of the linear layers in SAM's blocks, wherever no gradient passes."""

    @property
    def batch_size(self) -> int:
        """One picture already fills a CPU, and alone its answer cannot depend on what shared its batch."""
        return 1 if self.place.type == "cpu" else 8

    def autocast(self) -> torch.autocast:
        """For a library's layers. It is the thread's state, so never yield inside it."""
        return torch.autocast(self.place.type, self.dtype, enabled=self.dtype != torch.float32)

    def narrow(self, *modules: torch.nn.Module) -> None:
        """Convert the linear layers' weights once, which `autocast` would do at every call."""
        for layer in torch.nn.ModuleList(modules).modules():
            if isinstance(layer, torch.nn.Linear):
                layer.to(self.dtype)

    def __str__(self) -> str:
        kinds = (str(kind).removeprefix("torch.") for kind in (self.eight_bits, self.dtype) if kind)
        return f"{self.place} ({self.name}) in {' and '.join(kinds)}"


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
        offered = {"float8": torch.float8_e4m3fn} if torch.cuda.get_device_capability() >= (8, 9) else {}
    else:
        has = torch.cpu.get_capabilities()
        place, name = torch.device("cpu"), has.get("cpu_name", platform.machine())
        amx = bool(has.get("amx_bf16"))
        best = torch.bfloat16 if amx or has.get("avx512_bf16") else torch.float32
        offered = {"int8": torch.int8} if has.get("avx512_vnni") else {}
        if precision == "auto" and offered and not amx:  # with AMX, rounding would cost about what int8 saves
            precision = "int8"
    if precision.endswith("8") and precision not in offered:
        raise InvalidInput("int8 needs a processor with AVX-512 VNNI, and float8 a GPU of capability 8.9 or more.")
    dtype = best if precision in ("auto", *offered) else getattr(torch, precision)
    flash = place.type == "cuda" or (amx and dtype == torch.bfloat16)
    return Device(place, dtype, flash, name, offered.get(precision))
