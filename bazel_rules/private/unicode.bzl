"""What the rule for C names takes from Python's library. Bazel's strings are bytes of UTF-8."""

load(":accents.bzl", "LETTERS_BY_SPELLING")

_CRC_32_POLYNOMIAL = 0xEDB88320
_ALL_ONES = 0xFFFFFFFF

def without_accents(text):
    """Returns a text with plain letters for its accented ones."""
    if max(list(text.elems()) + [""]) > "~":
        for spelling, letters in LETTERS_BY_SPELLING.items():
            for letter in letters.split(" "):
                text = text.replace(letter, spelling)
    return text

def checksum(text):
    """Returns the CRC-32 of a text, as eight hexadecimal digits."""
    crc = _ALL_ONES
    for byte in text.elems():
        crc ^= hash(byte)  # The hash of a string of one byte is that byte's value.
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * _CRC_32_POLYNOMIAL
    return ("0000000%x" % (crc ^ _ALL_ONES))[-8:]
