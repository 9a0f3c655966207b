"""A Gram matrix in about a sixth of its bytes, with all that a probe on given training rows needs of it.

What is stored is a Cholesky factor, whose rows serve as features. It has a row for each distinct state, and a column
for each that is trained on. It is rounded to a fixed share of its weakest direction. The weights can be no larger than
that direction allows, so a score moves by about that share of the probe's margins. Where the training rows
almost depend on each other, the matrix's lower triangle is stored as it is, with no unit of rounding.
"""

import struct
import zlib
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import dtrsm

_HEADER = struct.Struct("<dHH")  # The unit of rounding, the rows, and the factor's columns.
_WEAKEST = 1e-11  # A weaker direction, as a share of the trace, is near the rounding of the matrix itself.
_DIGITS = 8
_MIDDLE = np.uint64(0x8080808080808080)


def first_copies(X: np.ndarray) -> np.ndarray:
    """Return for each row the first row that equals it: (rows,)."""
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(row.tobytes(), place) for place, row in enumerate(X)])


def pack(gram: np.ndarray, trained: np.ndarray, copies: np.ndarray, share: float) -> bytes:
    """Return the bytes for `unpack`. `copies` is from `first_copies`."""
    if not (trace := gram.trace()):
        return _HEADER.pack(0, len(gram), 0)
    columns = np.unique(copies[trained])
    order = np.concatenate([columns, np.setdiff1d(copies, columns)])
    # A free intercept absorbs a constant, and this one fills the direction that centring emptied.
    products = gram[np.ix_(columns, order)] + trace / gram.size
    square, has_failed = lapack.dpotrf(products[:, : len(columns)], lower=True)
    if has_failed or square.diagonal().min() ** 2 < _WEAKEST * trace:
        return _HEADER.pack(0, len(gram), len(gram)) + gram[_lower(*gram.shape)].tobytes()
    factor = dtrsm(1.0, square, products, lower=True).T
    unit = max(share / np.linalg.norm(lapack.dtrtri(square, lower=True)[0]), np.abs(factor).max() * 2.0**-60)
    places = np.empty(len(gram), "<u2")
    places[order] = np.arange(len(order))
    numbers = np.rint(factor[_lower(*factor.shape)] / unit).astype(np.int64)
    return _HEADER.pack(unit, len(gram), len(columns)) + places[copies].tobytes() + _compressed(numbers)


def unpack(packed: bytes) -> np.ndarray:
    """Return a Gram matrix, (rows, rows), that gives the packed one's probe on its training rows."""
    unit, rows, columns = _HEADER.unpack_from(packed)
    if not columns:
        return np.zeros((rows, rows))
    if not unit:
        gram = np.zeros((rows, rows))
        gram[_lower(rows, rows)] = gram.T[_lower(rows, rows)] = np.frombuffer(packed, offset=_HEADER.size)
        return gram
    places = np.frombuffer(packed, "<u2", rows, _HEADER.size)
    factor = np.zeros((int(places.max()) + 1, columns))
    lower = _lower(*factor.shape)
    digits = np.frombuffer(zlib.decompress(packed[_HEADER.size + places.nbytes :]), np.int8)
    digits = digits.reshape(-1, np.count_nonzero(lower))
    factor[lower] = unit * 256.0 ** np.arange(len(digits)) @ digits.astype(float)
    if len(factor) < rows:  # Copies must stay equal to the last digit, which a product does not promise.
        return (factor @ factor.T).take(places, axis=0).take(places, axis=1)
    factor = factor.take(places, axis=0)
    return factor @ factor.T


def _compressed(numbers: np.ndarray) -> bytes:
    """Digits from -128 to 127, place by place. The low places are noise, which zlib copies. The high ones shrink."""
    shifted = (numbers.view(np.uint64) + _MIDDLE) ^ _MIDDLE
    digits = shifted.astype("<u8").view(np.int8).reshape(-1, _DIGITS).T.copy()
    used, packer = np.flatnonzero(digits.any(axis=1))[-1] + 1, zlib.compressobj(strategy=zlib.Z_RLE)
    blocks = [packer.compress(place.tobytes()) + packer.flush(zlib.Z_SYNC_FLUSH) for place in digits[:used]]
    return b"".join(blocks) + packer.flush()


@lru_cache(maxsize=64)
def _lower(rows: int, columns: int) -> np.ndarray:
    return np.tri(rows, columns, dtype=bool)
