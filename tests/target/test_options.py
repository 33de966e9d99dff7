import unicodedata

import pytest

from ethosuc.errors import EthosucError
from ethosuc.names import c_identifier, check_name
from ethosuc.options import Options, check_options, parse_size


@pytest.mark.parametrize("text", ["98304", "96K", "96k", "96KiB", "96 KB", "0x18000", "0.09375M"])
def test_sizes_have_many_spellings(text):
    assert parse_size(text) == 98304


@pytest.mark.parametrize(
    "text", ["", "K", "-1", "96,000", "96.5", "98.304", "96.000", "96X", "9" * 5000]
)
def test_an_ambiguous_size_is_refused(text):
    with pytest.raises(EthosucError, match="96K"):
        parse_size(text)


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("kws_v2", "kws_v2"),
        ("My Model (1).v2", "My_Model_1_v2"),
        ("caf\u00e9", "cafe"),
        ("cafe\u0301", "cafe"),
        ("3d-pose", "model_3d_pose"),
        ("\u6a21\u578b", "model_fede1c7c"),
        ("\u6a21\u578b v2", "v2_ac492346"),
        ("__x__y", "x_y"),
        ("ethosu", "model_ethosu"),
        ("Features", "model_Features"),
        ("Aux", "model_Aux"),
        ("com1", "model_com1"),
        ("con.v2", "con_v2"),
        ("timeline", "timeline"),
    ],
)
def test_any_stem_gives_a_c_identifier(stem, name):
    assert c_identifier(stem) == name
    check_name(name)


def test_stems_that_ascii_cannot_spell_keep_distinct_names():
    stems = "唤醒 检测 唤醒_v2 检测_v2 かん がん мои мой 가 나 🙂 🙁 \udcff \udcfe".split()  # noqa: SIM905
    names = [c_identifier(stem) for stem in stems]
    assert len({name.lower() for name in names}) == len(stems)
    assert names == [c_identifier(unicodedata.normalize("NFD", stem)) for stem in stems]
    assert len(c_identifier("唤" * 80)) == len(names[0])


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "../kws"},
        {"name": "kws\n"},
        {"name": None},
        {"name": "NUL"},
        {"optimise": "size"},
        {"max_sram": "96K"},
        {"max_flash": -1},
        {"arena_cache_size": True},
        {"cpu_ops": "GATHER"},
        {"force_cpu": "ADD"},
        {"exact": "no"},
        {"runtime": "tflite"},
        {"emit": "c"},
        {"emit": ("c", "pdf")},
    ],
)
def test_python_callers_get_a_message_that_names_the_field(fields):
    with pytest.raises(EthosucError, match=next(iter(fields))):
        check_options(Options(**fields))


def test_a_self_test_that_would_not_be_written_is_refused():
    with pytest.raises(EthosucError, match="--self-test needs --runtime direct"):
        check_options(Options(runtime="tflm", self_test=True))
