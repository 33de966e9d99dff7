"""One NPU, as on a board: through the port for Arm's driver on a mock, and the simulator's."""

import functools

import pytest

from tests.support import firmware_models as models
from tests.support.firmware import MOCK, RUNTIME, build, cc, compile_c, execute, succeed

OK, RUNNING = "ok", "the inference is still running"
BUSY = "this thread's last inference holds the NPU: finish or abort it"
NOT_STARTED, FAILED = "no inference is running", "the NPU job failed"
REJECTED = "the driver refused to start the NPU job"

PRELUDE = """
#include <stdio.h>
#include <string.h>
#include "a.h"
#include "b.h"
#include "ethosu_driver.h"
A_DEFINE_MEMORY(a);
B_DEFINE_MEMORY(b);
#define REPORT(call) puts(ethosuc_status_text(call))
__attribute__((unused)) static struct ethosu_driver driver, second;

__attribute__((unused)) static ethosuc_status polled(ethosuc_status status, ethosuc_run *run) {
  while (status == ETHOSUC_RUNNING) status = ethosuc_poll(run);
  return status;
}

static void test(void);
int main(void) {
#ifdef ON_THE_MOCK
  driver.log2_macs = 7;
  ethosu_init(&driver, NULL, NULL, 0, 1, 1);
#endif
  if (a_init(&a) || b_init(&b)) return 1;
  test();
  return 0;
}
"""


@functools.cache
def two_models(b_accelerator="ethos-u55-128"):
    """`a` is one job. `b` has two, with CPU operators before each."""
    a = compile_c(models.plain(), name="a", emit=("c",))
    b = compile_c(models.float_edged(), b_accelerator, name="b", emit=("c",))
    return {**a.files, **b.files}


def run(folder, body, *flags, port="mock", before="", files=None):
    main = f"{PRELUDE}{before}\nstatic void test(void) {{{body}}}"
    flags = (f"-I{MOCK}", *["-DON_THE_MOCK"] * (port == "mock"), *flags)
    build(folder, {**(files or two_models()), "main.c": main}, *flags, port=port)
    return execute(folder, simulate=port == "simulator")


def lines(*arguments, **keywords):
    return succeed(run(*arguments, **keywords)).stdout.splitlines()


@pytest.mark.parametrize("port", ["mock", "simulator"])
def test_a_thread_never_waits_for_the_npu_that_it_holds(port, tmp_path):
    body = """
      ethosuc_run first, other;
      static uint8_t before[sizeof b_arena];
      memset(&other, 0xa5, sizeof other);
      memset(b_arena, 0x3c, sizeof b_arena);
      memcpy(before, b_arena, sizeof before);
      REPORT(a_start(&a, &first));
      REPORT(b_invoke(&b));
      REPORT(b_start(&b, &other));
      REPORT(ethosuc_poll(&other));
      REPORT(a_start(&a, &first));
      puts(memcmp(before, b_arena, sizeof before) ? "changed" : "untouched");
      REPORT(ethosuc_wait(&first));
      REPORT(polled(b_start(&b, &other), &other));
      REPORT(a_invoke(&a));"""
    expected = [RUNNING, BUSY, BUSY, NOT_STARTED, BUSY, "untouched", OK, OK, OK]
    assert lines(tmp_path, body, port=port) == expected


@pytest.mark.parametrize("port", ["mock", "simulator"])
def test_a_deadlock_fails_a_host_test(port, tmp_path):
    liar = "const void *ethosuc_current_thread(void) { static char c[9], *p = c; return p++; }"
    body = "ethosuc_run run; a_start(&a, &run); b_invoke(&b);"
    result = run(tmp_path, body, port=port, before=liar)
    assert result.returncode != 0
    assert ("deadlock" if port == "simulator" else "no NPU will ever be free") in result.stderr


@pytest.mark.parametrize("port", ["mock", "simulator"])
def test_threads_take_turns(port, tmp_path):
    workers = """
    #include <pthread.h>
    static void *block(void *failures) {
      for (int i = 0; i < ROUNDS; i++) *(int *)failures += a_invoke(&a) != ETHOSUC_OK;
      return NULL;
    }"""
    body = """
      int theirs = 0, ours = 0;
      ethosuc_run run;
      pthread_t thread;
      ethosuc_status status = b_start(&b, &run);
      pthread_create(&thread, NULL, block, &theirs);
      for (int i = 0; i < ROUNDS; i++, status = b_start(&b, &run)) {
        ours += polled(status, &run) != ETHOSUC_OK;
      }
      REPORT(ethosuc_wait(&run));
      pthread_join(thread, NULL);
      printf("%d %d\\n", theirs, ours);"""
    flags = "-pthread", f"-DROUNDS={3000 if port == 'mock' else 10}"
    assert lines(tmp_path, body, *flags, port=port, before=workers) == [OK, "0 0"]


@pytest.mark.parametrize("kernel", ["xTaskGetCurrentTaskHandle", "osThreadGetId"])
def test_an_rtos_is_asked_for_its_thread(kernel, tmp_path):
    main = f"""#include "ethosuc.h"
    void *{kernel}(void) {{ return (void *)42; }}
    int main(void) {{ return (int)(uintptr_t)ethosuc_current_thread(); }}"""
    build(tmp_path, {"main.c": main}, machine="qemu")
    assert execute(tmp_path, "qemu", simulate=False).returncode == 42


def test_one_thread_can_keep_two_npus_busy(tmp_path):
    body = """
      ethosuc_run first, other;
      ethosu_init(&second, NULL, NULL, 0, 1, 1);
      REPORT(a_start(&a, &first));
      REPORT(b_start(&b, &other));
      REPORT(a_invoke(&a));
      REPORT(ethosuc_wait(&other));
      REPORT(ethosuc_wait(&first));"""
    assert lines(tmp_path, body, "-DETHOSUC_NPU_COUNT=2") == [RUNNING, RUNNING, BUSY, OK, OK]


def test_a_multi_variant_driver_gives_each_model_its_own_kind_of_npu(tmp_path):
    body = """
      ethosuc_run first;
      REPORT(b_invoke(&b));
      second.product = 2, second.log2_macs = 9;
      ethosu_init(&second, NULL, NULL, 0, 1, 1);
      REPORT(a_start(&a, &first));
      REPORT(b_invoke(&b));
      REPORT(a_invoke(&a));
      REPORT(ethosuc_wait(&first));"""
    flags = "-DETHOSU_MULTI_VARIANT", "-DMOCK_YEAR=2026"
    missing, *rest = lines(tmp_path, body, *flags, files=two_models("ethos-u85-512"))
    assert missing.startswith("no NPU") and rest == [RUNNING, OK, BUSY, OK]


@pytest.mark.parametrize("year", [2022, 2025, 2026])
def test_a_model_runs_again_after_an_abort(year, tmp_path):
    hooks = """
    static int begun;
    void ethosu_inference_begin(struct ethosu_driver *d, void *u) { (void)d, (void)u, begun++; }
    void ethosu_inference_end(struct ethosu_driver *d, void *u) { (void)d, (void)u, begun--; }
    """
    body = """
      static const enum mock_behaviour causes[] = {MOCK_HANGS, MOCK_WORKS, MOCK_ENDS_DURING_RESET};
      for (int i = 0; i < 3; i++) {
        ethosuc_run run;
        mock_behaviour = causes[i];
        b_start(&b, &run);
        for (int poll = 0; poll < 100 && causes[i] == MOCK_HANGS; poll++) ethosuc_poll(&run);
        REPORT(b_invoke(&b));
        REPORT(ethosuc_abort(&run));
        REPORT(ethosuc_abort(&run));
        mock_behaviour = MOCK_WORKS;
        REPORT(b_invoke(&b));
      }
      printf("%d\\n", begun);"""
    output = lines(tmp_path, body, f"-DMOCK_YEAR={year}", before=hooks)
    assert output == [*[BUSY, OK, NOT_STARTED, OK] * 3, "0"]


def test_an_aborted_inference_leaves_the_next_one_exact(tmp_path):
    body = """
      ethosuc_run run;
      int8_t expected[A_OUTPUT0_BYTES];
      for (int round = 0; round < 2; round++) {
        for (int i = 0; i < A_INPUT0_BYTES; i++) a_input0(&a)[i] = (int8_t)(i * 37);
        REPORT(a_invoke(&a));
        if (round) puts(memcmp(expected, a_output0(&a), sizeof expected) ? "differs" : "same");
        memcpy(expected, a_output0(&a), sizeof expected);
        a_start(&a, &run);
        ethosuc_abort(&run);
      }"""
    assert lines(tmp_path, body, port="simulator") == [OK, OK, "same"]


def test_blocking_and_polling_give_the_same_status(tmp_path):
    body = """
      static const enum mock_behaviour causes[] = {MOCK_REFUSES, MOCK_FAULTS, MOCK_WORKS};
      for (int i = 0; i < 3; i++) {
        ethosuc_run run;
        mock_behaviour = causes[i];
        REPORT(b_invoke(&b));
        REPORT(polled(b_start(&b, &run), &run));
        REPORT(ethosuc_wait(&run));
      }"""
    expected = [line for s in (REJECTED, FAILED, OK) for line in (s, s, NOT_STARTED)]
    assert lines(tmp_path, body) == expected


def test_the_hooks_know_the_job_and_clean_the_weights_once_for_each_init(tmp_path):
    hooks = """
    void ethosu_flush_dcache(const uint64_t *bases, const size_t *sizes, int count) {
      const bool right = bases[0] == (uintptr_t)b_weights && bases[1] == (uintptr_t)b.arena &&
                         sizes[1] == B_ARENA_BYTES && count == 2;
      const char *const which = sizes[0] == B_WEIGHTS_BYTES ? "all" : sizes[0] ? "some" : "arena";
      printf("%s ", right ? which : "wrong");
    }
    void ethosu_inference_begin(struct ethosu_driver *d, void *user) {
      (void)d, printf("%s %u\\n", ethosuc_model_name(user), ethosuc_job_number(user));
    }"""
    body = "b_invoke(&b); b_invoke(&b); b_init(&b); b_invoke(&b);"
    first, later = ["all b 0", "arena b 1"], ["arena b 0", "arena b 1"]
    assert lines(tmp_path, body, before=hooks) == first + later + first


def test_the_driver_gets_the_true_size_of_the_fast_memory(tmp_path):
    body = """
      driver.fast_memory = (uintptr_t)b.fast;
      driver.fast_bytes = B_FAST_BYTES;
      REPORT(b_invoke(&b));
      driver.fast_bytes--;
      REPORT(b_invoke(&b));"""
    b = compile_c(models.plain(), "ethos-u65-256", name="b", arena_cache_size=8192)
    files = two_models() | b.files
    assert lines(tmp_path, body, files=files) == [OK, REJECTED]


def test_a_missing_driver_header_names_the_fix(tmp_path):
    assert (
        "ETHOSU_DRIVER_LIBRARY"
        in cc(tmp_path, "gcc", "-c", RUNTIME / "ports/ethosu_driver.c").stderr
    )


def test_the_simulator_port_repeats_the_drivers_checks(tmp_path):
    main = """
    #include <stdio.h>
    #include <string.h>
    #include "ethosuc/port.h"
    #include "model.h"
    static uint8_t copy[MODEL_COMMAND_STREAM_BYTES + 16] ETHOSUC_ALIGNED;
    static void attempt(size_t shift, size_t shorter, size_t changed, uint64_t base) {
      ethosuc_job job = {.payload = copy + shift, .payload_bytes = MODEL_COMMAND_STREAM_BYTES};
      ethosuc_run run = {.job = &job, .regions = 2, .bases = {0, base}};
      job.payload_bytes -= shorter;
      memcpy(copy + shift, model_command_stream, MODEL_COMMAND_STREAM_BYTES);
      if (changed) copy[changed] = 9;
      putchar(ethosuc_port_start(&run) == ETHOSUC_ERROR_JOB_REJECTED ? 'r' : '.');
      ethosuc_port_release(&run);
    }
    int main(void) {
      attempt(0, 0, 0, 16);
      attempt(4, 0, 0, 16);  /* A misaligned stream. */
      attempt(0, 1, 0, 16);  /* Not whole words. */
      attempt(0, 4, 0, 16);  /* Cut short. */
      attempt(0, 0, 3, 16);  /* Not COP1. */
      attempt(0, 0, 8, 16);  /* Another NPU. */
      attempt(0, 0, 16, 16); /* An unknown action. */
      attempt(0, 0, 0, 8);   /* A misaligned region. */
      return 0;
    }"""
    files = {**compile_c(models.plain()).files, "main.c": main}
    build(tmp_path, files, "-DETHOSUC_NPU=ETHOSUC_U55_128")
    assert succeed(execute(tmp_path, simulate=False)).stdout == ".rrrrrrr"
