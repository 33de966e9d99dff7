"""Measuring: the runtime's times, and the report that shows them."""

import re

import pytest

from tests.support import firmware_models as models
from tests.support.cli import ethosuc
from tests.support.firmware import MOCK, build, compile_c, execute, succeed

# A clock of 1 MHz that is about to wrap. A job takes 500 ticks, and reading the clock takes one.
MAIN = """
#include <stdio.h>
#include "ethosu_driver.h"
#include "model.h"
MODEL_DEFINE_MEMORY(memory);
static uint32_t now = UINT32_MAX - 700;
uint32_t ethosuc_clock(void) { return now++; }
void ethosu_inference_end(struct ethosu_driver *d, void *u) { (void)d, (void)u, now += 500; }
static int print_line(const char *line) { return printf("[01] \\033[32m%s\\033[0m\\r\\n", line); }
int main(void) {
  static struct ethosu_driver driver;
  ethosu_init(&driver, NULL, NULL, 0, 1, 1);
  model_init(&memory);
  for (int inferences = 1; inferences <= 3; inferences += 2) {
    for (int i = 0; i < inferences; i++) model_invoke(&memory);
    model_print_profile(1000000, print_line);
  }
  return 0;
}
"""


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    files = compile_c(models.float_edged(), emit=("c", "html")).files
    build(folder, {**files, "main.c": MAIN}, "-DETHOSUC_PROFILE", "-I", MOCK, port="mock")
    (folder / "log").write_text(succeed(execute(folder, simulate=False)).stdout)
    return folder


def test_the_report_shows_each_steps_time_beside_its_estimate(measured):
    assert ethosuc("profile", measured / "model.html", measured / "log").status == 0
    table = (measured / "model_measured.html").read_text().partition("data-build")[2]
    rows = [
        re.sub("<[^>]*>", " ", row).split()
        for row in table.partition("</table>")[0].splitlines()[1:]
    ]
    assert [row[1] for row in rows] == [
        "QUANTIZE",
        "NPU",
        "DEQUANTIZE+MUL+QUANTIZE",
        "NPU",
        "DEQUANTIZE",
    ]
    for row in rows:
        if row[1] == "NPU":
            estimate, time, ratio, runs = map(float, row[-4:])
            assert (time, runs, ratio) == (501, 3, pytest.approx(501 / estimate, abs=0.01))
        else:
            assert float(row[-4]) > 0 and (row[-3], row[-1]) == ("1.00", "3")


def test_a_log_of_anything_else_is_refused(measured, tmp_path):
    other = compile_c(models.float_edged(), "ethos-u55-64", emit=("html",)).files["model.html"]
    (tmp_path / "other.html").write_bytes(other)
    assert (
        "another compilation"
        in ethosuc("profile", tmp_path / "other.html", measured / "log").stderr
    )
    assert (
        "-DETHOSUC_PROFILE"
        in ethosuc("profile", measured / "model.html", measured / "main.c").stderr
    )
    assert "--emit html" in ethosuc("profile", measured / "log", measured / "log").stderr
    assert [path.name for path in tmp_path.iterdir()] == ["other.html"]
