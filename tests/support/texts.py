"""Compare a printed stage with the text that a test expects."""

import textwrap


def assert_text(actual, expected):
    """`expected` may be indented, and has a line break at each end."""
    assert actual == textwrap.dedent(expected).strip()
