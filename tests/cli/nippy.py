"""Nippy 2.13, written apart from Hardy's. A str is a keyword, and an array is of Java's doubles."""

import struct
from pathlib import Path

import numpy as np

DOUBLES = b"\x2e\x02[D" + bytes.fromhex("aced0005757200025b443ea68c14ab635a1e0200007870")
COUNTS = {17: 0, 110: 1, 69: 2, 21: 4, 37: 0, 38: 1, 19: 0, 112: 1, 33: 2, 30: 4}
NUMBERS = {100: ">b", 101: ">h", 42: ">i", 43: ">q", 61: ">d"}


def encode(value):
    if isinstance(value, bytes):  # encoded already
        return value
    if value is None or isinstance(value, bool):
        return {None: b"\x03", True: b"\x08", False: b"\x09"}[value]
    if isinstance(value, str):
        return bytes([106, len(value.encode())]) + value.encode()
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return DOUBLES + struct.pack(">i", value.size) + value.astype(">f8").tobytes()
    if isinstance(value, int | np.integer):
        return struct.pack(">Bi", 42, value)
    if isinstance(value, float):
        return struct.pack(">Bd", 61, value)
    if isinstance(value, dict):
        return struct.pack(">Bh", 33, len(value)) + b"".join(encode(k) + encode(v) for k, v in value.items())
    return struct.pack(">Bi", 21, len(value)) + b"".join(map(encode, value))


def save(path, value):
    Path(path).write_bytes(b"NPY\0" + encode(value))
    return path


def expand_lz4(block):
    out, data = bytearray(), iter(block)

    def length(nibble):
        more = 255 if nibble == 15 else 0
        while more == 255:
            more = next(data)
            nibble += more
        return nibble

    for token in data:
        out += bytes(next(data) for _ in range(length(token >> 4)))
        if (low := next(data, None)) is not None:
            back = low + 256 * next(data)
            for _ in range(length(token & 15) + 4):
                out.append(out[-back])
    return bytes(out)


def load(path):
    whole = Path(path).read_bytes()
    data, at = {0: lambda: whole[4:], 8: lambda: expand_lz4(whole[8:])}[whole[3]](), 0

    def take(size):
        nonlocal at
        at += size
        return data[at - size : at]

    def read():
        tag = take(1)[0]
        if tag in NUMBERS:
            return struct.unpack(NUMBERS[tag], take(struct.calcsize(NUMBERS[tag])))[0]
        if tag == 106:
            return take(take(1)[0]).decode()
        if tag == 46:
            assert take(len(DOUBLES) - 1) == DOUBLES[1:]
            return np.frombuffer(take(8 * int.from_bytes(take(4), "big")), ">f8").astype(float)
        if tag in (3, 8, 9):
            return {3: None, 8: True, 9: False}[tag]
        count = tag - 111 if tag in (113, 114) else int.from_bytes(take(COUNTS[tag]), "big")
        return (
            {read(): read() for _ in range(count)}
            if tag in (19, 112, 33, 30)
            else [read() for _ in range(count)]
        )

    value = read()
    assert at == len(data)
    return value
