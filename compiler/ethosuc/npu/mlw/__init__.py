"""The compressed weight format (MLW) that every generation reads, encoded in NumPy.

`encode` cuts streams into sections and works on many sections at once: `books` chooses what
indices mean, `search` where slices begin, `slices` what each holds, and `pack` writes the bits.
"""
