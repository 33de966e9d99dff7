"""The constants that tune the search. None of them can make a schedule wrong.

Each says what it trades. Figures in brackets are what another value does to the geometric mean of
the benchmarks' 41 networks, on the U55-128 or with fast memory on the U65-256. `make generate`
shows what a change does to the recorded networks.
"""

# Which schedule a mode takes.

# `Performance` takes the least memory within this share of the fewest cycles, or within so many
# cycles, below which the estimates cannot tell schedules apart. Those cycles count only up to the
# last share, since a tiny model has no more than that in all, and only to save so many bytes.
PERFORMANCE_TOLERANCE = 0.02  # (0: SRAM +24%, cycles -1%.)
RESOLUTION_CYCLES = 2000  # (0: SRAM +0.9%.)
RESOLUTION_SHARE = 0.06
NOTABLE_BYTES = 1024
# `Performance` does not save a byte of SRAM at the cost of more bytes of commands than this.
FLASH_BYTES_PER_SRAM_BYTE = 2  # (No limit: SRAM -0.1%, flash +0.1%.)
# `Size` pays at most this many percent of cycles for the last percent of SRAM that it saves.
SRAM_WORTH = 3  # (1: SRAM +6%, cycles -9%.)
# `Size` adds at most this share of the result's cycles or flash, so neither more than doubles.
MOST_ADDED_SHARE = 0.5  # (0.75: SRAM -1%, cycles +2%.)
# What 1% more flash must gain, in percent of the cycles. Fine stripes take many commands.
FLASH_WEIGHTS = {"Performance": 0.1, "Size": 2.0}  # (None: `Size`'s flash +0.6%.)
# The weights to try next, when a schedule breaks a limit that counts its commands.
FLASH_WEIGHTS_UNDER_LIMIT = (20.0, 2000.0)
# Under `--stream-input`, bands are taken unless they cost this many times the model's cycles.
WHOLE_INPUT_PENALTY = 4

# How far the search's estimates are trusted. Wider margins build more schedules under a limit.

MEMORY_MARGIN = 1.05  # (1: cycles +0.3% under the tightest limit.)
CYCLES_MARGIN = 1.2  # Lest a smaller limit find a faster schedule.
FLASH_SAVING_MARGIN = 2  # Of what one schedule saves against another.
COMMANDS_MARGIN = 8  # Stripes that differ only in their addresses take far less than is assumed.
FALLBACK_SPACING = 1.04  # The fallbacks under a limit differ by at least this factor in cycles.

# Which groups are offered.

# In primitives. Enlarging eightfold can take 64, one for each phase.
LONGEST_CASCADE = 96  # (16: `Size`'s SRAM +2%.)
# How many primitives a cascade may reach into layers that need little memory.
LIGHT_MARGIN = 3  # (0: SRAM by rows up to +10%.)
# Of weights. Below it, commands and headers are a visible share.
SMALLEST_SLICE_BYTES = 1024  # (8192: SRAM +0.8%.)
# Buffers above the largest over each of these may be spilled.
SPILL_DIVISORS = (2, 8, 32, 2**64)  # (Only the last: `Size`'s fast memory +70%, cycles -7%.)

# The budgets for which the shortest path is solved. They lie closest at the small end, where the
# trade-off is steepest. Finer steps find slightly smaller schedules, in proportionally more time.
FIRST_BUDGET_STEP = 0.012  # (0.1: `Size`'s SRAM +2%.)
BUDGET_STEP_GROWTH = 1.04
# A group that fills over this share of the budget pays a surcharge, which rises to the second share
# of its price. Room to spare makes neighbours easier to pack, and lets weights be fetched early.
CROWDED_SHARE = 0.75
CROWDING_SURCHARGE = 0.03  # (0: SRAM +0.5%.)

# Prefetching.

# A transfer takes its share of the bus at once, and so delays an operation that needs over this.
BUSY_SHARE = 0.6  # (1: cycles +0.1%.)
# What a cycle of the bus is worth, if it is freed by not reading the same weights again.
FREED_BUS_WORTH = 0.25  # (0: cycles of `Speed` up to +8%, fast memory -12%.)
# How many buffers a load may look back over for room: usually, and under `Speed`.
OBSTACLES_PASSED = 48
OBSTACLES_PASSED_FOR_SPEED = 1000  # (48: cycles +0.6%.)
# Prefetching grows into spare memory in these steps, as long as each gains this share of the
# cycles. They are fixed, so that a slightly larger limit cannot reshuffle a plan for the worse.
SPARE_STEPS_BYTES = tuple(kib * 1024 for kib in (8, 32, 128, 256, 384, 512, 1024, 2048, 4096))
SPARE_STEP_GAIN = 0.015  # (0: fast memory +14%, for no fewer cycles.)
