from typing import NoReturn

from tenon import *
from tenon import IOBinding, SessionOptions, _reports
from tenon._ort.block_quantization import (
    quantize_matmul_2bits,
    quantize_matmul_4bits,
    quantize_matmul_8bits,
    quantize_qdq_matmul_4bits,
)
from tenon._ort.errors import CLASSES
from tenon._ort.values import OrtValueVector

SessionIOBinding = IOBinding
get_default_session_options = SessionOptions
globals().update(CLASSES)
del CLASSES


def quantize_matmul_bnb4(*arguments: object) -> NoReturn:
    """Tools import it beside the quantisers that they use."""
    _reports.refuse("quantize_matmul_bnb4")
