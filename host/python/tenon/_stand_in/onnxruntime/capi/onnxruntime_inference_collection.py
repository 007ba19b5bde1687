from tenon import *
from tenon import InferenceSession, OrtDevice

Session = InferenceSession  # type: ignore[misc, assignment]  # tenon.Session is another class


def get_ort_device_type(device_type: str, device_index: int = 0) -> int:
    return OrtDevice.make(device_type, device_index).device_type()
