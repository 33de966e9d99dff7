"""The JSON report, the warnings, the raw file and the HTML page."""

import html
import io
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.tools import require

HOSTILE = '"><img src=x onerror=alert(1)></code></title><b id="injected">'


def compiled(data, *emit, accelerator="ethos-u55-128", **options):
    return compile_model(data, resolve_target(accelerator), Options(emit=emit, **options))


def mixed():
    b = ModelBuilder()
    x = b.conv2d(b.quantize(b.input((1, 24, 24, 3), "float32", name="image")), 16, name=HOSTILE)
    return b.build(b.custom(HOSTILE, b.conv2d(b.max_pool(x), 8), name="result"))


def test_the_report_has_the_documented_keys_and_its_figures_add_up():
    report = json.loads(compiled(mixed(), "json").files["model.json"])
    manual = Path(__file__).parents[2].joinpath("docs", "reports.md").read_text()
    rows = [
        row
        for key in ("inputs", "layers", "cpu_operators", "occupancy", "tradeoffs")
        for row in report[key][:1]
    ]
    assert {key for keys in (report, report["target"], *rows) for key in keys} <= set(
        re.findall(r"`(\w+)`", manual)
    )
    assert report["flash_bytes"] == report["weights_bytes"] + report["command_stream_bytes"]
    assert (
        report["inputs"][0]["bytes"]
        == 4 * 24 * 24 * 3
        < report["arena_bytes"]
        == report["sram_bytes"]
    )
    assert [row["operator"] for row in report["cpu_operators"]] == ["QUANTIZE", HOSTILE]
    assert [point["chosen"] for point in report["tradeoffs"]].count(True) == 1


def test_the_reports_rows_are_spelt_as_json_spells_them():
    b = ModelBuilder()
    y = b.conv2d(b.input((1, 4, 4, 3)), 8, name='100%s "\u00e9\\\n')
    text = compiled(b.build(b.custom(HOSTILE, y)), "json").files["model.json"].decode()
    rows = [line.strip().rstrip(",") for line in text.splitlines() if line.startswith("    ")]
    assert rows == [json.dumps(json.loads(row)) for row in rows]
    assert json.loads(text)["layers"][0]["name"] == y.tensor.name


def test_each_cpu_operator_gets_one_warning_and_float_edges_a_hint():
    quantize, custom, hint = compiled(mixed(), "json").warnings
    assert re.match(
        r"QUANTIZE 't1' runs on the CPU\n.*floating point.*\n.*'image' is float32", quantize
    )
    assert custom.startswith(f"{HOSTILE} 'result' runs on the CPU")
    assert "6,912 bytes" in hint
    assert "--integer-io" in hint


def test_dedicated_sram_with_no_size_is_pointed_out():
    (warning,) = compiled(rich_models.classifier(), "json", accelerator="ethos-u65-256").warnings
    assert "--arena-cache-size" in warning
    assert not compiled(
        rich_models.classifier(), "json", accelerator="ethos-u65-256", arena_cache_size=4096
    ).warnings


def test_the_raw_file_has_what_executorch_reads():
    """Its Arm back end loads without pickle, and insists on int64 and six axes."""
    result = compiled(rich_models.classifier(), "raw", "json")
    report, arrays = (
        json.loads(result.files["model.json"]),
        np.load(io.BytesIO(result.files["model.npz"])),
    )
    assert arrays["cmd_data"].tobytes() == result.compiled.jobs[0].payload
    assert arrays["weight_data"].tobytes() == result.compiled.constants
    assert isinstance(arrays["scratch_shape"][0], np.int64)
    assert arrays["scratch_shape"].tolist() == [report["arena_bytes"]]
    for side, shape in (("input", [1, 1, 1, 6, 6, 3]), ("output", [1, 1, 1, 1, 1, 3])):
        fields = [
            arrays[f"{side}_{key}"].tolist() for key in ("shape", "elem_size", "region", "offset")
        ]
        assert fields == [[shape], [1], [1], [report[f"{side}s"][0]["offset"]]]
    assert not len(arrays["variable_offset"])


def test_the_raw_file_describes_state_and_quantisation():
    result = compiled(rich_models.streaming(-7), "raw")
    arrays = np.load(io.BytesIO(result.files["model.npz"]), allow_pickle=True)
    assert arrays["variable_offset"].tolist() == [result.compiled.state.start]
    (entry,) = arrays["variable_quantization"]
    assert (entry["quant_type"], entry["zero_point"].tolist()) == ("per_tensor", [-7])
    assert entry["scale"].dtype == np.float32
    assert {info.date_time for info in arrays.zip.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_the_raw_format_refuses_cpu_operators():
    with pytest.raises(EthosucError, match="leaves QUANTIZE"):
        compiled(mixed(), "raw")


# Measures the page as drawn, from a page around it, since the report itself may run no script.
_PROBE = """<iframe width="%d" height="900" srcdoc="%s" onload="
const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
const style = node => getComputedStyle(node), box = node => node.getBoundingClientRect();
document.body.textContent = JSON.stringify({
  text: page.body.innerText,
  foreign: all('#injected, img, script, link').length,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  hidden: Math.max(...all('.scroll').map(node => node.scrollWidth - node.clientWidth)),
  clipped: all('svg text').filter(t => box(t).right > box(t.closest('svg')).right + 1).length,
  peaks: all('svg').map(svg => box(svg.querySelector('.peak')).height),
  card: style(all('section')[0]).backgroundColor,
  inks: [...all('h2, section p').map(n => style(n).color), style(all('svg text')[0]).fill],
})"></iframe>"""


def _luminance(colour):
    channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05


@pytest.mark.parametrize(("is_light", "width"), [(True, 1000), (False, 400)])
def test_the_page_is_readable_in_chromium(tmp_path, is_light, width):
    result = compiled(mixed(), "html")
    page = result.files["model.html"].decode()
    (tmp_path / "probe.html").write_text(_PROBE % (width, html.escape(page)), "utf-8-sig")
    command = [
        require("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom",
        "--disable-background-networking", f"--user-data-dir={tmp_path}",
        f"--blink-settings=preferredColorScheme={int(is_light)}",
        (tmp_path / "probe.html").as_uri(),
    ]  # fmt: skip
    dump = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dump, re.S)[1]))
    assert (seen["foreign"], seen["overflow"], seen["clipped"]) == (0, 0, 0)
    assert width == 400 or seen["hidden"] == 0  # Only on a phone does a table scroll sideways.
    assert len(seen["peaks"]) == 3
    assert min(seen["peaks"]) > 1
    for words in (
        HOSTILE,
        f"{result.compiled.sram_bytes:,}",
        "At the peak",
        "Bound by",
        "--integer-io",
    ):
        assert words in seen["text"]
    card = _luminance(seen["card"])
    assert (card > 0.5) == is_light
    assert all(max(card / ink, ink / card) > 4.5 for ink in map(_luminance, seen["inks"]))
    assert "http" not in page.replace("http-equiv", "")
