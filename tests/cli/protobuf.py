"""Writes protocol buffers by hand."""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, body):
    if isinstance(body, int):
        return varint(tag << 3) + varint(body)
    body = body.encode() if isinstance(body, str) else body
    return varint(tag << 3 | 2) + varint(len(body)) + body
