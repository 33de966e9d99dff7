"""The compressed weight format (MLW) that every generation reads, encoded in NumPy.

`encode` cuts streams into sections and works on many sections at once: `codebooks` chooses what
indices mean, `search` where slices begin, `slices` what each holds, and `rounds` how that is sent.
Then `encode` lays out the bits.

A pass over an array costs about its size in bytes. So each weight takes a byte or two, and whatever
needs 64 bits is done once for eight weights or for a round.
"""
