/* Steps a generated program, and hands its NPU jobs to the port. */
#include "ethosuc.h"

#include "ethosuc/port.h"

#if defined(__ZEPHYR__)
#include <zephyr/kernel.h>
__attribute__((weak)) const void *ethosuc_current_thread(void) { return k_current_get(); }
#elif ETHOSUC_HOSTED
#include <errno.h>
__attribute__((weak)) const void *ethosuc_current_thread(void) { return &errno; }
#else
/* These are null unless the firmware links FreeRTOS or CMSIS-RTOS2. */
static void *freertos_task(void) __attribute__((weakref("xTaskGetCurrentTaskHandle")));
static void *cmsis_thread(void) __attribute__((weakref("osThreadGetId")));

__attribute__((weak)) const void *ethosuc_current_thread(void) {
  void *(*const ask)(void) = freertos_task ? freertos_task : cmsis_thread;
  return ask ? ask() : NULL;
}
#endif

/* The jobs that were left running when a call returned. Arm's driver waits for ever for an NPU that
 * is held, and only the thread that started such a job will free its NPU. */
static struct hold {
  const ethosuc_run *run; /* Null if the entry is free. */
  const void *thread;
#ifdef ETHOSU_MULTI_VARIANT
  uint32_t npu;
#endif
} holds[ETHOSUC_MOST_NPUS];

#define FOR_EACH_HOLD(name) \
  for (struct hold *name = holds; name < holds + ETHOSUC_MOST_NPUS; name++)

static void record_hold(const ethosuc_run *run) {
  FOR_EACH_HOLD(hold) {
    if (!ethosuc_claim(&hold->run, run)) continue;
#ifdef ETHOSU_MULTI_VARIANT
    ETHOSUC_STORE(hold->npu, run->model->npu);
#endif
    ETHOSUC_STORE(hold->thread, ethosuc_current_thread());
    return;
  }
}

static struct hold *hold_of(const ethosuc_run *run) {
  FOR_EACH_HOLD(hold) {
    if (ETHOSUC_LOAD(hold->run) == run) return hold;
  }
  return NULL;
}

/* Whether every NPU that could run the model is held, and one of them by this thread. */
static bool would_deadlock(const ethosuc_model *model) {
  int held = 0;
  bool by_this_thread = false;
  FOR_EACH_HOLD(hold) {
    if (!ETHOSUC_LOAD(hold->run)) continue;
#ifdef ETHOSU_MULTI_VARIANT
    if (ETHOSUC_LOAD(hold->npu) != model->npu) continue;
#endif
    held++;
    by_this_thread |= ETHOSUC_LOAD(hold->thread) == ethosuc_current_thread();
  }
  return by_this_thread && held >= ETHOSUC_NPU_COUNT && model->npu;
}

static void forget_hold(const ethosuc_run *run) {
  struct hold *const hold = hold_of(run);
  if (!hold) return;
  ETHOSUC_STORE(hold->thread, (const void *)NULL);
  __atomic_store_n(&hold->run, (const ethosuc_run *)NULL, __ATOMIC_RELEASE);
}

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

ethosuc_status ethosuc_prepare(const ethosuc_model *model, const ethosuc_memory *memory,
                               ethosuc_run *run) {
  /* A run that is in flight is left as it is, so that it can still be finished or aborted. */
  if (hold_of(run)) return ETHOSUC_ERROR_NPU_BUSY;
  run->npu = NULL;
  ETHOSUC_TRY(ethosuc_check_memory(model, memory));
  run->model = model;
  run->arena = (uint8_t *)memory->arena;
  run->step = 0;
  run->bases[ETHOSUC_REGION_ARENA] = (uintptr_t)memory->arena;
  run->sizes_bytes[ETHOSUC_REGION_ARENA] = model->arena_bytes;
  run->bases[ETHOSUC_REGION_FAST] = (uintptr_t)memory->fast;
  run->sizes_bytes[ETHOSUC_REGION_FAST] = model->fast_bytes;
  /* Arm's driver may substitute its own fast memory for a third region, so it gets one only if the
   * model uses it. */
  run->regions = ETHOSUC_REGION_FAST + (model->fast_bytes > 0);
  return ETHOSUC_OK;
}

static ethosuc_status start_job(ethosuc_run *run) {
  const ethosuc_job *const job = run->job;
  /* The driver uses this size only for its cache hooks. Weights that were copied to RAM need
   * cleaning once, and never change after that. */
  run->bases[ETHOSUC_REGION_WEIGHTS] = (uintptr_t)job->weights;
  run->sizes_bytes[ETHOSUC_REGION_WEIGHTS] =
      ETHOSUC_LOAD(*job->weights_are_clean) ? 0 : job->weights_bytes;
  ETHOSUC_TRY(ethosuc_port_start(run));
  ETHOSUC_STORE(*job->weights_are_clean, true);
  return ETHOSUC_RUNNING;
}

static void release_npu(ethosuc_run *run) {
  if (run->npu) ethosuc_port_release(run);
  run->npu = NULL;
}

/* Works on the CPU until the program ends, or its next job has started. */
static ethosuc_status next_job(ethosuc_run *run) {
  /* Refusing before any CPU operator has run leaves the inputs fit for another try. */
  if (run->step == 0 && would_deadlock(run->model)) return ETHOSUC_ERROR_NPU_BUSY;
  const ethosuc_status status = run->model->program(run);
  if (status != ETHOSUC_RUNNING) return status;
  /* A custom operator may have left another model running. */
  return would_deadlock(run->model) ? ETHOSUC_ERROR_NPU_BUSY : start_job(run);
}

ethosuc_status ethosuc_advance(ethosuc_run *run, bool block) {
  ethosuc_status status;
  do {
    status = run->npu ? ethosuc_port_wait(run, block) : ETHOSUC_OK;
    if (status == ETHOSUC_OK) {
      release_npu(run);
      status = next_job(run);
    }
  } while (block && status == ETHOSUC_RUNNING);
  if (status != ETHOSUC_RUNNING) release_npu(run);
  return status;
}

ethosuc_status ethosuc_resume(ethosuc_run *run, bool block) {
  ethosuc_status status;
  forget_hold(run);
  status = ethosuc_advance(run, block);
  if (status == ETHOSUC_RUNNING) record_hold(run);
  return status;
}

ethosuc_status ethosuc_abort(ethosuc_run *run) {
  if (!run->npu) return ETHOSUC_ERROR_NOT_STARTED;
  forget_hold(run);
  ethosuc_port_stop(run);
  release_npu(run);
  return ETHOSUC_OK;
}
