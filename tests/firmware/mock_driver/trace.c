/* A driver that prints how it is called, and an application that calls it in every way. */
#include <stdio.h>
#include <string.h>

#include "ethosu_driver.h"
#include "model.h"

MODEL_DEFINE_MEMORY(memory);

static struct ethosu_driver {
  const uint64_t *bases;
  const size_t *sizes;
  int count, polls;
} npu;
static int start_result, job_result;
static bool npu_is_absent;

struct ethosu_driver *ethosu_reserve_driver(void) {
#ifdef ETHOSU_MULTI_VARIANT
  return NULL;
}

int ethosu_get_product_config_from_cop_data(const void *payload, int payload_bytes,
                                            uint32_t *product, uint32_t *log2_macs) {
  const uint8_t *const configuration = (const uint8_t *)payload + 8;
  *product = configuration[3] >> 4;
  *log2_macs = configuration[0] & 15u;
  return payload_bytes < 12;
}

struct ethosu_driver *ethosu_reserve_driver_ex(uint32_t product, uint32_t log2_macs) {
  if (product != PRODUCT || log2_macs != LOG2_MACS) return NULL;
#endif
  printf("reserve ");
  return npu_is_absent ? NULL : &npu;
}

void ethosu_release_driver(struct ethosu_driver *driver) {
  if (driver) printf("release ");
}

/* Reads the arrays when the job ends, as the real driver does to invalidate the cache. */
static int finish(void) {
  const void *const buffers[] = {model_weights, memory.arena, memory.fast};
  printf("regions");
  for (int region = 0; region < npu.count; region++) {
    if (npu.bases[region] != (uintptr_t)buffers[region] || npu.bases[region] % 32) printf("!");
    printf(",%zu", npu.sizes[region]);
  }
  printf(" ");
  return job_result;
}

int ethosu_invoke_async(JOB_PARAMETERS) {
  const bool whole = payload == model_command_stream && payload_bytes == MODEL_COMMAND_STREAM_BYTES;
  const struct ethosu_driver job = {bases, sizes, count, 2};
  (void)driver;
  npu = job;
  return whole && !user && (uintptr_t)payload % 16 == 0 ? start_result : -1;
}

int ethosu_invoke_v3(JOB_PARAMETERS) {
  return ethosu_invoke_async(driver, payload, payload_bytes, bases, sizes, count, user) ? -1 : finish();
}

int ethosu_wait(struct ethosu_driver *driver, bool block) {
  if (block || driver->polls-- == 0) return finish();
  printf("busy ");
  return 1;
}

static void report(ethosuc_status status) { puts(ethosuc_status_text(status)); }

static ethosuc_status poll_to_the_end(ethosuc_run *run) {
  ethosuc_status status = model_start(&memory, run);
  while (status == ETHOSUC_RUNNING) status = model_poll(run);
  return status;
}

int main(void) {
  ethosuc_run run;
  report(model_invoke(&memory));
  report(poll_to_the_end(&run));
  report(model_poll(&run));
  model_start(&memory, &run);
  report(ethosuc_wait(&run));
  job_result = -1;
  report(model_invoke(&memory));
  report(poll_to_the_end(&run));
  start_result = -1;
  report(poll_to_the_end(&run));
  npu_is_absent = true;
  report(poll_to_the_end(&run));
  return 0;
}
