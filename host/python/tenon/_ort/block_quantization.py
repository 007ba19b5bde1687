"""The functions that ONNX Runtime's weight quantiser imports from its native module.

Each fills the caller's arrays from a [rows, columns] matrix, in blocks down each column.
"""

import functools

import numpy as np

from .._arrays import Array, pack


def _nearest(values: Array) -> Array:
    """Halves go away from zero."""
    rounded: Array = np.trunc(values + np.copysign(0.5, values, dtype=np.float64))
    return rounded


def _blocks(
    weights: Array, bits: int, block_size: int, is_symmetric: bool
) -> tuple[Array, Array, Array]:
    """The weights as [blocks, block_size, columns], and each block's scale and zero point."""
    padded = np.pad(weights.astype(np.float32), [(0, -len(weights) % block_size), (0, 0)])
    blocks = padded.reshape(-1, block_size, weights.shape[1])
    low, high = blocks.min(1, initial=0), blocks.max(1, initial=0)
    largest, middle = 2**bits - 1, 2 ** (bits - 1)
    if is_symmetric:
        # The extreme takes code 0, the end that lies further from the middle.
        scales = np.where(high > -low, high, low) / np.float32(-middle)
        zeros = np.full(scales.shape, middle, np.float32)
    else:
        scales = (high - low) / np.float32(largest)
        zeros = _nearest(-low / np.where(scales == 0, 1, scales)).clip(0, largest)
    return blocks, scales.astype(weights.dtype), zeros.astype(np.uint8)


def _in_steps(blocks: Array, scales: Array) -> Array:
    """A block of zeros has the scale 0."""
    steps: Array = blocks * (1 / np.where(scales == 0, np.inf, scales).astype(np.float32))[:, None]
    return steps


def _fill(target: Array, values: Array) -> None:
    target[...] = values.reshape(target.shape)


def _quantize_matmul(
    bits: int,
    packed: Array,
    weights: Array,
    scales: Array,
    zero_points: Array,
    block_size: int,
    columns: int,
    rows: int,
    is_symmetric: bool,
) -> None:
    """For MatMulNBits, which holds a column's blocks together."""
    blocks, steps, zeros = _blocks(weights[:rows, :columns], bits, block_size, is_symmetric)
    codes = _nearest(_in_steps(blocks, steps) + zeros[:, None]).clip(0, 2**bits - 1)
    codes.reshape(-1, columns)[rows:] = 0
    _fill(packed, pack(codes.astype(np.uint8).transpose(2, 0, 1), bits))
    _fill(scales, steps.T)
    if not is_symmetric:
        spare = [(0, 0), (0, -len(zeros) % (8 // bits))]
        _fill(zero_points, pack(np.pad(zeros.T, spare, constant_values=2 ** (bits - 1)), bits))


quantize_matmul_2bits = functools.partial(_quantize_matmul, 2)
quantize_matmul_4bits = functools.partial(_quantize_matmul, 4)
quantize_matmul_8bits = functools.partial(_quantize_matmul, 8)


def quantize_qdq_matmul_4bits(
    packed: Array,
    weights: Array,
    scales: Array,
    zero_points: Array,
    block_size: int,
    columns: int,
    rows: int,
    is_symmetric: bool,
) -> bool:
    """For DequantizeLinear. Gives whether the codes are signed, which symmetric ones are."""
    blocks, steps, zeros = _blocks(weights[:rows, :columns], 4, block_size, is_symmetric)
    codes = (_nearest(_in_steps(blocks, steps)) + zeros[:, None]).clip(0, 15).astype(np.uint8)
    _fill(packed, pack(codes.reshape(-1, columns)[:rows] ^ (8 if is_symmetric else 0), 4))
    _fill(scales, steps)
    if not is_symmetric:
        _fill(zero_points, pack(zeros, 4))
    return is_symmetric
