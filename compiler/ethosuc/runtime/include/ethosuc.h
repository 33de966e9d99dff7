/* What every model that ethosuc generates has in common. C99 and C++, with no heap. */
#ifndef ETHOSUC_H
#define ETHOSUC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ethosuc/bus.h"
#include "ethosuc/config.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum ethosuc_status {
  ETHOSUC_OK = 0,
  ETHOSUC_RUNNING, /* Not an error: poll again. */
  ETHOSUC_ERROR_NO_MEMORY,
  ETHOSUC_ERROR_ARENA_TOO_SMALL,
  ETHOSUC_ERROR_ARENA_MISALIGNED,
  ETHOSUC_ERROR_FAST_TOO_SMALL,
  ETHOSUC_ERROR_FAST_MISALIGNED,
  ETHOSUC_ERROR_NO_NPU,
  ETHOSUC_ERROR_JOB_REJECTED,
  ETHOSUC_ERROR_JOB_FAILED,
  ETHOSUC_ERROR_NOT_STARTED,
  ETHOSUC_ERROR_INDEX_OUT_OF_RANGE,
  ETHOSUC_ERROR_DIVISION_BY_ZERO,
  ETHOSUC_ERROR_CUSTOM_OPERATOR,
  ETHOSUC_ERROR_WRONG_ANSWER,
  ETHOSUC_ERROR_NPU_BUSY,
  ETHOSUC_ERROR_IMAGE_DAMAGED,
  ETHOSUC_ERROR_IMAGE_VERSION,
  ETHOSUC_ERROR_IMAGE_MISALIGNED,
  ETHOSUC_ERROR_WRONG_NPU,
  ETHOSUC_ERROR_WRONG_PORTS,
  ETHOSUC_ERROR_NO_ROWS,
  ETHOSUC_ERROR_BUFFER_MISALIGNED,
  ETHOSUC_ERROR_BUFFERS_OVERLAP
} ethosuc_status;

/* Inline, so that the text costs flash only in firmware that asks for it. */
static inline const char *ethosuc_status_text(ethosuc_status status) {
  switch (status) {
  case ETHOSUC_OK: return "ok";
  case ETHOSUC_RUNNING: return "the inference is still running";
  case ETHOSUC_ERROR_NO_MEMORY: return "the memory, or a buffer that it needs, is null";
  case ETHOSUC_ERROR_ARENA_TOO_SMALL: return "the arena is too small for the model";
  case ETHOSUC_ERROR_ARENA_MISALIGNED: return "the arena is not aligned to ETHOSUC_ALIGNMENT";
  case ETHOSUC_ERROR_FAST_TOO_SMALL: return "the fast memory is too small for the model";
  case ETHOSUC_ERROR_FAST_MISALIGNED: return "the fast memory is not aligned to ETHOSUC_ALIGNMENT";
  case ETHOSUC_ERROR_NO_NPU: return "no NPU: no driver has one, or `ethosuc simulate` is not serving";
  case ETHOSUC_ERROR_JOB_REJECTED: return "the driver refused to start the NPU job";
  case ETHOSUC_ERROR_JOB_FAILED: return "the NPU job failed";
  case ETHOSUC_ERROR_NOT_STARTED: return "no inference is running";
  case ETHOSUC_ERROR_INDEX_OUT_OF_RANGE: return "an operator was given an index out of range";
  case ETHOSUC_ERROR_DIVISION_BY_ZERO: return "an operator divided an integer by zero";
  case ETHOSUC_ERROR_CUSTOM_OPERATOR: return "a custom operator failed";
  case ETHOSUC_ERROR_WRONG_ANSWER: return "the NPU's answer to the self-test is wrong";
  case ETHOSUC_ERROR_NPU_BUSY: return "this thread's last inference holds the NPU: finish or abort it";
  case ETHOSUC_ERROR_IMAGE_DAMAGED: return "the image is damaged, cut short or no image at all";
  case ETHOSUC_ERROR_IMAGE_VERSION: return "the image is of a format that this runtime does not know";
  case ETHOSUC_ERROR_IMAGE_MISALIGNED: return "the image is not aligned to 16 bytes";
  case ETHOSUC_ERROR_WRONG_NPU: return "the image was compiled for another NPU";
  case ETHOSUC_ERROR_WRONG_PORTS: return "the image needs other ports than the driver is built for";
  case ETHOSUC_ERROR_NO_ROWS: return "the function that gives the input's rows is null, or gave up";
  case ETHOSUC_ERROR_BUFFER_MISALIGNED: return "an input or output is not aligned to ETHOSUC_ALIGNMENT";
  case ETHOSUC_ERROR_BUFFERS_OVERLAP: return "an input or output overlaps an output or the memory";
  }
  return "unknown status";
}

/* Where a model works. NAME_DEFINE_MEMORY defines one; or fill it in with buffers of your own. */
typedef struct ethosuc_memory {
  void *arena; /* Inputs, outputs, intermediate tensors and state. */
  size_t arena_bytes;
  void *fast; /* The NPU's own SRAM under Dedicated_Sram. Null where NAME_FAST_BYTES is 0. */
  size_t fast_bytes;
} ethosuc_memory;

/* For --stream-input: writes some rows of the input densely at `to`, in the input's own type. The
 * NPU is idle meanwhile. False ends the inference with ETHOSUC_ERROR_NO_ROWS. */
typedef bool (*ethosuc_rows)(void *context, void *to, size_t first_row, size_t rows);

/* An inference in progress. The driver keeps pointers into it, so it must stay where it is until
 * the inference ends. It belongs to the thread that started it, and its fields to the runtime. */
typedef struct ethosuc_run ethosuc_run;

/* Returns ETHOSUC_RUNNING at once while the NPU is busy. Otherwise it runs the CPU operators that
 * come next, then starts the next job or returns how the inference ended. */
static inline ethosuc_status ethosuc_poll(ethosuc_run *run);

/* Blocks until the inference ends. */
static inline ethosuc_status ethosuc_wait(ethosuc_run *run);

/* Stops the inference and frees the NPU, even a hung one. The outputs and the model's state are
 * left half written, so call the model's init before it runs again. */
ethosuc_status ethosuc_abort(ethosuc_run *run);

/* Returns a value that differs from one thread to the next. The runtime's own definition is weak,
 * and knows Zephyr, FreeRTOS, CMSIS-RTOS2 and hosts. Define it for any other RTOS. */
const void *ethosuc_current_thread(void);

#ifdef ETHOSUC_PROFILE
/* For the firmware to define: a count that rises steadily and wraps at 2^32, such as DWT->CYCCNT. */
uint32_t ethosuc_clock(void);
#endif

/* What a custom operator is told about one of its tensors, and about itself. */
typedef struct ethosuc_tensor {
  const int32_t *shape;
  size_t rank;
  size_t bytes;
  float scale;
  int32_t zero_point;
} ethosuc_tensor;

typedef struct ethosuc_operator {
  const ethosuc_tensor *inputs;
  const ethosuc_tensor *outputs;
  const uint8_t *options; /* As in the model: usually a FlexBuffer. */
  size_t options_bytes;
} ethosuc_operator;

/* The rest serves generated code and the ports. */

/* One run of the NPU. */
typedef struct ethosuc_job {
  const uint8_t *payload;
  size_t payload_bytes;
  const uint8_t *weights;
  size_t weights_bytes;
  bool *weights_are_clean; /* Whether the driver's cache hook has seen them since the model's init. */
  unsigned number;
} ethosuc_job;

/* Generated code: works on the CPU from `run->step` on, and returns through ethosuc_yield where it
 * needs the NPU. It is called again once that job has ended. */
typedef ethosuc_status (*ethosuc_program)(ethosuc_run *run);

typedef struct ethosuc_model {
  ethosuc_program program;
  const char *name;
  size_t arena_bytes;
  size_t fast_bytes;
  uint32_t npu; /* Such as ETHOSUC_U55_128, or 0 if the program has no job. */
  unsigned settings;    /* The driver's, as from ETHOSUC_SETTINGS. */
  const char *supplier; /* Only for the linker: see ETHOSUC_SETTINGS_SUPPLIER. */
} ethosuc_model;

/* The driver's regions. Those after the fast memory are free for the caller's own buffers. */
enum { ETHOSUC_REGION_WEIGHTS, ETHOSUC_REGION_ARENA, ETHOSUC_REGION_FAST, ETHOSUC_REGIONS = 8 };

struct ethosuc_run {
  const ethosuc_job *job;
  const ethosuc_model *model;
  uint8_t *arena;
  void *npu;     /* The port's handle while a job is in flight, and otherwise null. */
  void *context; /* For the program. */
  ethosuc_rows fill;
  unsigned step;
  uint32_t clock; /* When the last step ended, under ETHOSUC_PROFILE. */
  int regions;
  size_t sizes_bytes[ETHOSUC_REGIONS];
  uint64_t bases[ETHOSUC_REGIONS];
  ethosuc_job own_job; /* For a program that has no table of jobs. */
};

/* The driver passes the run to its hooks ethosu_inference_begin and _end, as their `user_arg`. */
static inline const char *ethosuc_model_name(const void *user_arg) {
  return ((const ethosuc_run *)user_arg)->model->name;
}

static inline unsigned ethosuc_job_number(const void *user_arg) {
  return ((const ethosuc_run *)user_arg)->job->number;
}

ethosuc_status ethosuc_check_memory(const ethosuc_model *model, const ethosuc_memory *memory);

/* Between this and the first advance, the caller may add regions and a context to the run. */
ethosuc_status ethosuc_prepare(const ethosuc_model *model, const ethosuc_memory *memory,
                               ethosuc_run *run);

/* Takes a prepared run to its end or, unless `block`, until it has to wait for the NPU. */
ethosuc_status ethosuc_advance(ethosuc_run *run, bool block);

/* The same for a run that outlasts the call, and so holds the NPU while its thread does other work. */
ethosuc_status ethosuc_resume(ethosuc_run *run, bool block);

static inline ethosuc_status ethosuc_yield(ethosuc_run *run, const ethosuc_job *job,
                                           unsigned next_step) {
  run->job = job;
  run->step = next_step;
  return ETHOSUC_RUNNING;
}

#define ETHOSUC_TRY(call)                                      \
  do {                                                         \
    const ethosuc_status ethosuc_result = (call);              \
    if (ethosuc_result != ETHOSUC_OK) return ethosuc_result;   \
  } while (0)

static inline ethosuc_status ethosuc_invoke(const ethosuc_model *model,
                                            const ethosuc_memory *memory) {
  ethosuc_run run;
  ETHOSUC_TRY(ethosuc_prepare(model, memory, &run));
  return ethosuc_advance(&run, true);
}

static inline ethosuc_status ethosuc_start(const ethosuc_model *model, const ethosuc_memory *memory,
                                           ethosuc_run *run) {
  ETHOSUC_TRY(ethosuc_prepare(model, memory, run));
  return ethosuc_resume(run, false);
}

static inline ethosuc_status ethosuc_poll(ethosuc_run *run) {
  return run->npu ? ethosuc_resume(run, false) : ETHOSUC_ERROR_NOT_STARTED;
}

static inline ethosuc_status ethosuc_wait(ethosuc_run *run) {
  return run->npu ? ethosuc_resume(run, true) : ETHOSUC_ERROR_NOT_STARTED;
}

#ifdef __cplusplus
}
#endif

#endif
