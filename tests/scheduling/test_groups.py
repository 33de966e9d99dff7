"""Each kind of group, as a small model and the text of its schedule."""

import re

from ethosuc import Options, compile_model
from tests.support.builder import ModelBuilder


def schedule_of(model, **options):
    """Return the text without its cycles, which `test_recorded` pins."""
    compiled = compile_model(model, "ethos-u55-128", Options(emit=(), **options)).compiled
    return re.sub(r"  [\d,]+ cycles", "", compiled.format_schedule())


def text(lines):
    return re.sub(r"(?m)^ {8}", "", lines).strip("\n").rstrip()


def test_an_elementwise_result_replaces_its_input():
    b = ModelBuilder(seed=1)
    x, y = b.input((1, 4, 4, 8)), b.input((1, 4, 4, 8))
    model = b.build(b.add(x, y))
    assert schedule_of(model) == text("""
           0  edge of graph 0: %0, %1
        whole 1  live 256 B
           1  %2 = ADD %0, %1                           %2: replaces %0
           2  edge of graph 0: %2
    """)


def test_a_cascade_keeps_rings_of_rows():
    b = ModelBuilder(seed=1)
    x = b.conv2d(b.input((1, 32, 16, 8)), 64, kernel=1)
    model = b.build(b.conv2d(b.depthwise_conv2d(x), 8, kernel=1))
    assert schedule_of(model, optimise="Size") == text("""
           0  edge of graph 0: %0
        cascade 1..3  rows 4  top down  live 14,336 B
           1  %2 = CONV %0  1x1                         %2: ring of 6 rows
           2  %3 = DEPTHWISE %2  3x3                    %3: ring of 4 rows
           3  %1 = CONV %3  1x1                         %1: may overlap %0
           4  edge of graph 0: %1
    """)


def test_overlapping_cascades_take_turns_in_direction():
    b = ModelBuilder(seed=1)
    model = b.build(b.depthwise_conv2d(b.depthwise_conv2d(b.input((1, 32, 16, 32)))))
    assert schedule_of(model, optimise="Size") == text("""
           0  edge of graph 0: %0
        cascade 1  rows 2  bottom up  live 17,920 B
           1  %2 = DEPTHWISE %0  3x3                    %2: may overlap %0
        cascade 2  rows 2  top down  live 17,920 B
           2  %1 = DEPTHWISE %2  3x3                    %1: may overlap %2
           3  edge of graph 0: %1
    """)


def test_weights_that_are_read_often_are_buffered_in_slices():
    b = ModelBuilder(seed=1)
    model = b.build(b.conv2d(b.input((1, 12, 12, 64)), 128))
    assert schedule_of(model) == text("""
           0  edge of graph 0: %0
        slices 1  depth 16  live 45,376 B
           1  %1 = CONV %0  3x3                         weights: buffered
           2  edge of graph 0: %1
    """)


def test_a_pair_keeps_only_a_slice_of_channels():
    b = ModelBuilder(seed=1)
    x = b.conv2d(b.input((1, 7, 5, 64)), 400, kernel=1)
    model = b.build(b.depthwise_conv2d(x, kernel=(7, 5), padding="VALID"))
    assert schedule_of(model, max_sram=7000) == text("""
           0  edge of graph 0: %0
        slices 1..2  depth 64  live 4,880 B
           1  %2 = CONV %0  1x1                         %2: 64 channels
           2  %1 = DEPTHWISE %2  7x5
           3  edge of graph 0: %1
    """)


def test_weights_are_prefetched_into_free_memory():
    b = ModelBuilder(seed=1)
    x = b.max_pool(b.max_pool(b.input((1, 36, 36, 16)), 3), 7, 1, "SAME")
    model = b.build(b.conv2d(b.max_pool(x, 3), 32, kernel=1))
    assert schedule_of(model) == text("""
           0  edge of graph 0: %0
        cascade 1  rows 1  bottom up  live 20,928 B
           1  %2 = MAX_POOL %0  3x3                     %2: may overlap %0
        whole 2  live 4,608 B
           2  %3 = MAX_POOL %2  7x7
        whole 3  live 2,560 B
           3  %4 = MAX_POOL %3  3x3
        whole 4  live 768 B
           4  %1 = CONV %4  1x1                         weights: prefetched
           5  edge of graph 0: %1
    """)


def test_a_cpu_operator_is_a_step_of_its_own():
    b = ModelBuilder(seed=1)
    model = b.build(b.max_pool(b.quantize(b.input((1, 4, 4, 16), "float32"))))
    assert schedule_of(model) == text("""
           0  edge of graph 0: %0
           1  CPU QUANTIZE %0, %2                       %2: may overlap %0
        whole 2  live 320 B
           2  %1 = MAX_POOL %2  2x2
           3  edge of graph 0: %1
    """)
