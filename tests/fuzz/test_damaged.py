"""A quick, seeded round of what `python -m tests.fuzz` does at length."""

import random

from tests.fuzz.targets import INI, damage, feed_ini, feed_model, model_seeds


def test_a_damaged_model_compiles_or_is_refused():
    dice, seeds = random.Random(0), model_seeds(random_graphs=30)
    outcomes = [feed_model(damage(dice.choice(seeds), dice)) for _ in range(600)]
    assert 50 < sum(outcomes) < 550


def test_a_damaged_ini_file_is_read_or_refused():
    dice, outcomes = random.Random(0), []
    for _ in range(400):
        at = dice.randrange(len(INI))
        piece = dice.choice((dice.randbytes(1), b"", b"\n", b"[", b"=", b"9" * 400, b"e999", b"-"))
        outcomes.append(feed_ini(INI[:at] + piece + INI[at + dice.randrange(3) :]))
    assert 20 < sum(outcomes) < 380
