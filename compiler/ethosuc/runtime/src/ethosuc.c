/* Steps a generated program, and hands its NPU jobs to the port. */
#include "ethosuc.h"

#include "ethosuc/port.h"

static bool misaligned(const void *buffer) { return (uintptr_t)buffer % ETHOSUC_ALIGNMENT != 0; }

ethosuc_status ethosuc_check_memory(const ethosuc_model *model, const ethosuc_memory *memory) {
  if (!memory || !memory->arena) return ETHOSUC_ERROR_NO_MEMORY;
  if (misaligned(memory->arena)) return ETHOSUC_ERROR_ARENA_MISALIGNED;
  if (memory->arena_bytes < model->arena_bytes) return ETHOSUC_ERROR_ARENA_TOO_SMALL;
  if (model->fast_bytes == 0) return ETHOSUC_OK;
  if (!memory->fast) return ETHOSUC_ERROR_NO_MEMORY;
  if (misaligned(memory->fast)) return ETHOSUC_ERROR_FAST_MISALIGNED;
  if (memory->fast_bytes < model->fast_bytes) return ETHOSUC_ERROR_FAST_TOO_SMALL;
  return ETHOSUC_OK;
}

static ethosuc_status begin(const ethosuc_model *model, const ethosuc_memory *memory,
                            ethosuc_run *run) {
  run->job = NULL;
  ETHOSUC_TRY(ethosuc_check_memory(model, memory));
  run->bases[ETHOSUC_REGION_ARENA] = (uintptr_t)memory->arena;
  run->sizes_bytes[ETHOSUC_REGION_ARENA] = model->arena_bytes;
  run->bases[ETHOSUC_REGION_FAST] = (uintptr_t)memory->fast;
  run->sizes_bytes[ETHOSUC_REGION_FAST] = model->fast_bytes;
  run->program = model->program;
  run->arena = (uint8_t *)memory->arena;
  run->step = 0;
  return ETHOSUC_OK;
}

/* Works on the CPU until the program ends, or has a job ready for the port. */
static ethosuc_status advance(ethosuc_run *run) {
  const ethosuc_status status = run->program(run);
  if (status == ETHOSUC_RUNNING) {
    run->bases[ETHOSUC_REGION_WEIGHTS] = (uintptr_t)run->job->weights;
    run->sizes_bytes[ETHOSUC_REGION_WEIGHTS] = run->job->weights_bytes;
  }
  return status;
}

ethosuc_status ethosuc_invoke(const ethosuc_model *model, const ethosuc_memory *memory) {
  ethosuc_run run;
  ethosuc_status status;
  ETHOSUC_TRY(begin(model, memory, &run));
  while ((status = advance(&run)) == ETHOSUC_RUNNING) ETHOSUC_TRY(ethosuc_port_invoke(&run));
  return status;
}

/* Takes the status of the step before, and starts the next job if there is one. */
static ethosuc_status proceed(ethosuc_run *run, ethosuc_status status) {
  if (status == ETHOSUC_OK && (status = advance(run)) == ETHOSUC_RUNNING) {
    status = ethosuc_port_start(run);
  }
  if (status != ETHOSUC_RUNNING) run->job = NULL;
  return status;
}

static ethosuc_status resume(ethosuc_run *run, bool block) {
  if (!run->job) return ETHOSUC_ERROR_NOT_STARTED;
  return proceed(run, ethosuc_port_wait(run, block));
}

ethosuc_status ethosuc_start(const ethosuc_model *model, const ethosuc_memory *memory,
                             ethosuc_run *run) {
  return proceed(run, begin(model, memory, run));
}

ethosuc_status ethosuc_poll(ethosuc_run *run) { return resume(run, false); }

ethosuc_status ethosuc_wait(ethosuc_run *run) {
  ethosuc_status status;
  do {
    status = resume(run, true);
  } while (status == ETHOSUC_RUNNING);
  return status;
}
