"""ONNX Runtime's list of devices. It has the CPU alone: backends are chosen by their ids."""

import enum
from dataclasses import dataclass, field

from .environment import API_VERSION, CPU_PROVIDER


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str = CPU_PROVIDER
    ep_vendor: str = "Tenon"
    ep_metadata: dict[str, str] = field(default_factory=lambda: {"version": API_VERSION})
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]
