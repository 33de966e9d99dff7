"""Decodes the compressed weight format (MLW).

The format is serial, so a first pass walks it round by round and only notes where things are.
NumPy then reads all the values at once.
"""

from typing import Any, NamedTuple

import numpy as np

from ethosuc.simulator.weights.layout import WeightStreamError

Array = np.ndarray[Any, Any]

_NO_RUNS = 6
_END = 7
_FIXED_WIDTH = 7
_ROUND_DIGITS = 12
_MAX_QUOTIENT = 31
_INDICES = 512


class _Book(NamedTuple):
    """What indices mean, from one NEWPAL to the next."""

    palette: tuple[int, ...]
    direct_offset: int
    code_bits: int
    has_runs: bool


class _Slice(NamedTuple):
    indices: int
    runs: int
    index_bits: int  # Of a remainder.
    run_bits: int
    fixed_width: bool
    truncated: bool
    book: int


class _Walk:
    """The first pass over a stream."""

    def __init__(self, stream: bytes) -> None:
        padded = stream + bytes(8)
        # The 57 or more bits that start in each byte.
        self.windows: Array = np.ndarray(len(stream) + 1, "<u8", padded, strides=(1,))
        self._words = self.windows.astype(np.uint64).data
        self._end = 8 * len(stream)
        self._position = 0
        self.books: list[_Book] = []
        self.slices: list[_Slice] = []
        # Five numbers for each round that a queue takes part in: its slice, its two kinds of
        # digit bits (or its run bits and their number), the quotients that it completes, and
        # where their remainders are.
        self.index_rounds: list[int] = []
        self.run_rounds: list[int] = []

    def run(self) -> None:
        ended = True
        while self._position < self._end:
            run_field = self._read(min(3, self._end - self._position))
            ended = run_field == _END
            if ended:
                self._position += -self._position % 8
            else:
                header = self._header(run_field)
                self.slices.append(header)
                is_plain = header.fixed_width and not header.runs
                (self._plain_rounds if is_plain else self._rounds)(header)
                if self._position > self._end:
                    raise WeightStreamError(f"the stream stops inside slice {len(self.slices) - 1}")
        if not ended:
            raise WeightStreamError("the stream stops without an end marker")

    def _read(self, bits: int) -> int:
        start, self._position = self._position, self._position + bits
        if self._position > self._end:
            raise WeightStreamError("the stream stops inside a slice header")
        return self._words[start >> 3] >> (start & 7) & (1 << bits) - 1

    def _header(self, run_field: int) -> _Slice:
        place = f"slice {len(self.slices)}"
        indices = self._read(15) + 1
        index_field, truncated, new_book = self._read(3), self._read(1), self._read(1)
        has_runs = run_field != _NO_RUNS
        if run_field in (4, 5) or index_field == 6:
            raise WeightStreamError(f"{place} has a reserved ZDIV or WDIV")
        if new_book:
            direct_offset, size, code_bits = self._read(5), self._read(5), self._read(3) + 2
            palette = tuple(self._read(code_bits) for _ in range(size and size + 1))
            self.books.append(_Book(palette, direct_offset, code_bits, has_runs))
        elif not self.books or self.books[-1].has_runs != has_runs:
            raise WeightStreamError(f"{place} is the first or switches zero runs, without NEWPAL")
        book = self.books[-1]
        fixed_width = index_field == _FIXED_WIDTH
        width = (len(book.palette) - 1).bit_length() if book.palette else book.code_bits
        return _Slice(
            indices=indices,
            runs=indices + new_book if has_runs else 0,
            index_bits=width if fixed_width else index_field,
            run_bits=run_field,
            fixed_width=fixed_width,
            truncated=bool(truncated),
            book=len(self.books) - 1,
        )

    def _plain_rounds(self, header: _Slice) -> None:
        """Note all the rounds of a slice that has only remainders, and so needs no walk.

        Such are the weights that a job computes, which must be decoded at every inference.
        """
        firsts = np.arange(0, header.indices, _ROUND_DIGITS)
        rounds = np.zeros((len(firsts), 5), np.int64)
        rounds[:, 0] = len(self.slices) - 1
        rounds[:, 3] = np.minimum(header.indices - firsts, _ROUND_DIGITS)
        rounds[:, 4] = self._position + firsts * header.index_bits
        self.index_rounds += rounds.ravel().tolist()
        self._position += header.indices * header.index_bits

    def _rounds(self, header: _Slice) -> None:
        indices, runs, index_bits, run_bits, fixed_width, truncated, _ = header
        words, position, end = self._words, self._position, self._end
        index_rounds, run_rounds, number = self.index_rounds, self.run_rounds, len(self.slices) - 1
        digits = 8 if fixed_width and index_bits > 5 else _ROUND_DIGITS
        run_step = 8 if run_bits == 3 else _ROUND_DIGITS
        indices_done = runs_done = 0
        indices_owed = runs_owed = 0  # Remainder bits that the previous round left to this one.
        while position <= end:
            word = words[position >> 3] >> (position & 7)
            with_indices = indices_done < indices and (not runs or indices_done - runs_done < 8)
            with_runs = runs_done < runs and indices_done >= runs_done
            above_zero = twos = ones = new_indices = new_runs = used = 0
            if with_indices and not fixed_width:
                above_zero, used = word & 0xFFF, _ROUND_DIGITS
            if with_runs:
                ones = word >> used & (1 << run_step) - 1
                used += run_step
                new_runs = min(run_step - ones.bit_count(), runs - runs_done)
            if with_indices:
                flags = above_zero.bit_count()
                twos = word >> used & (1 << flags) - 1
                used += flags
                new_indices = digits if truncated else digits - twos.bit_count()
                if new_indices > indices - indices_done:
                    new_indices = indices - indices_done
            position += used
            if indices_owed:
                index_rounds[-1] = position
                position += indices_owed
            if runs_owed:
                run_rounds[-1] = position
                position += runs_owed
            if with_indices:
                index_rounds += (number, above_zero, twos, new_indices, 0)
                indices_done += new_indices
            if with_runs:
                run_rounds += (number, ones, run_step, new_runs, 0)
                runs_done += new_runs
            elif not with_indices:
                break
            indices_owed, runs_owed = new_indices * index_bits, new_runs * run_bits
        self._position = position


def decode_mlw(stream: bytes) -> Array:
    """Return all the weights in a stream, as int16."""
    if len(stream) % 16:
        raise WeightStreamError(f"the stream's length, {len(stream)}, is no multiple of 16")
    walk = _Walk(stream)
    walk.run()
    if not walk.slices:
        return np.zeros(0, np.int16)
    counts, runs, index_bits, run_bits, _, truncated, books = np.array(walk.slices, np.int64).T
    indices = _read_indices(walk, index_bits, truncated.astype(bool))
    weights: Array = _meanings(walk.books)[np.repeat(books * _INDICES, counts) + indices]
    if not runs.any():
        return weights
    return _insert_zeros(weights, _read_runs(walk, run_bits), counts, runs)


def _read_indices(walk: _Walk, remainder_bits: Array, truncated: Array) -> Array:
    slices, above_zero, twos, completed, places = np.array(walk.index_rounds).reshape(-1, 5).T
    digits = np.empty((_ROUND_DIGITS, len(slices)), np.uint8)
    above_zero, twos = above_zero.astype(np.uint16), twos.astype(np.uint16)
    for digit in digits:
        flag = above_zero & 1
        digit[:] = flag + (flag & twos)
        above_zero >>= 1
        twos >>= flag
    quotients = _quotients(digits, (digits < 2) | truncated[slices], completed, slices)
    if quotients.max() > _MAX_QUOTIENT:
        raise WeightStreamError(f"an index has a quotient above {_MAX_QUOTIENT}")
    indices = _add_remainders(walk, quotients, completed, places, remainder_bits[slices])
    if indices.max() >= _INDICES:
        raise WeightStreamError(f"an index is above {_INDICES - 1}")
    return indices


def _read_runs(walk: _Walk, remainder_bits: Array) -> Array:
    slices, ones, lengths, completed, places = np.array(walk.run_rounds).reshape(-1, 5).T
    columns = np.arange(_ROUND_DIGITS)[:, None]
    digits = (ones >> columns & 1).astype(np.uint8)
    quotients = _quotients(digits, (digits == 0) & (columns < lengths), completed, slices)
    return _add_remainders(walk, quotients, completed, places, remainder_bits[slices])


def _quotients(digits: Array, closing: Array, completed: Array, slices: Array) -> Array:
    """Add up the digits of each quotient. A column of `digits` and `closing` is a round."""
    closed = np.zeros(len(completed), np.uint8)
    last_round = np.append(slices[1:] != slices[:-1], True)
    for digit, closes in zip(digits, closing, strict=True):
        spent = closed >= completed
        if digit[spent & last_round].any():
            raise WeightStreamError("an exhausted queue supplies digits that are not zero")
        closes &= ~spent
        closed += closes
    totals = np.cumsum(digits.T, dtype=np.int64)[closing.T.ravel()]
    return np.diff(totals, prepend=0)


def _add_remainders(
    walk: _Walk, quotients: Array, counts: Array, places: Array, bits: Array
) -> Array:
    """Round r has `counts[r]` remainders of `bits[r]` bits each, from bit `places[r]` on."""
    widths = np.repeat(bits, counts)
    firsts = np.cumsum(counts) - counts
    positions = np.repeat(places - firsts * bits, counts) + np.arange(len(widths)) * widths
    remainders = walk.windows[positions >> 3].astype(np.int64) >> (positions & 7)
    values: Array = quotients << widths | remainders & (1 << widths) - 1
    return values


def _meanings(books: list[_Book]) -> Array:
    """Return the weight for each index of each book, flat."""
    codes = np.empty((len(books), _INDICES), np.int16)
    for row, book in zip(codes, books, strict=True):
        row[:] = np.arange(_INDICES) - len(book.palette) + book.direct_offset
        row[: len(book.palette)] = book.palette
    return weights_of_codes(codes.ravel())


def weights_of_codes(codes: Array) -> Array:
    """A code is twice the magnitude, plus one if the weight is negative."""
    return np.where(codes & 1, -(codes >> 1), codes >> 1).astype(np.int16)


def _insert_zeros(weights: Array, lengths: Array, counts: Array, runs: Array) -> Array:
    # A slice's runs follow its indices one for one, counting from its end. If there is one more
    # run than that, it thereby follows the last index of the slice before.
    follows = np.arange(len(lengths)) + np.repeat(np.cumsum(counts) - np.cumsum(runs), runs)
    zeros_before = np.zeros(len(weights) + 1, np.int64)
    np.add.at(zeros_before, follows + 1, lengths)
    places = np.cumsum(zeros_before + 1) - 1
    spread = np.zeros(places[-1], np.int16)
    spread[places[:-1]] = weights
    return spread
