"""Made from ethosuc/names.py by `make generate`. Do not edit."""

load(":unicode.bzl", "checksum", "without_accents")

_ALPHANUMERIC = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789'

_LIBRARY_NAMES = 'ethosuc ethosu ethosu_driver ethosu_types alloca assert complex ctype endian errno fcntl features fenv float inttypes limits locale malloc math memory newlib reent setjmp signal stdarg stdbool stddef stdint stdio stdlib string strings time unistd wchar'

_DEVICES = 'aux con nul prn com0 com1 com2 com3 com4 com5 com6 com7 com8 com9 lpt0 lpt1 lpt2 lpt3 lpt4 lpt5 lpt6 lpt7 lpt8 lpt9'

def c_identifier(text):
    """Return a file's stem as a name that C, a linker script and any file system accept."""
    spelling = without_accents(text)
    letters = [spelling[place] for place in range(len(spelling))]
    words = ''.join([letter if letter in _ALPHANUMERIC else ' ' for letter in letters]).split(' ')
    name = '_'.join([word for word in words if word])
    if not name[:1].isalpha() or _is_reserved(name):
        name = ('model_' + name).rstrip('_')
    return name + '_' + checksum(text) if letters and max(letters) > '~' else name

def is_device(name):
    """Say whether Windows takes a file of this name, with any extension, for a device."""
    return name.lower().partition('.')[0] in _DEVICES.split(' ')

def _is_reserved(name):
    lower = name.lower()
    return lower in _LIBRARY_NAMES.split(' ') or lower.startswith('ethosuc_') or is_device(name)
