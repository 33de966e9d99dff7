/* What every model that ethosuc generates has in common. C99 and C++; no heap, no mutable globals. */
#ifndef ETHOSUC_H
#define ETHOSUC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
  ETHOSUC_ERROR_WRONG_ANSWER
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

/* One run of the NPU. */
typedef struct ethosuc_job {
  const uint8_t *payload;
  size_t payload_bytes;
  const uint8_t *weights;
  size_t weights_bytes;
} ethosuc_job;

enum { ETHOSUC_REGION_WEIGHTS, ETHOSUC_REGION_ARENA, ETHOSUC_REGION_FAST, ETHOSUC_REGIONS };

/* An inference in progress. The driver keeps pointers into it, so it must stay where it is until
 * the inference ends. Its fields belong to the runtime. */
typedef struct ethosuc_run ethosuc_run;

/* Generated code: works on the CPU from `run->step` on, and returns ETHOSUC_RUNNING where it needs
 * the NPU to run `run->job` before it is called again. */
typedef ethosuc_status (*ethosuc_program)(ethosuc_run *run);

struct ethosuc_run {
  uint64_t bases[ETHOSUC_REGIONS];
  size_t sizes_bytes[ETHOSUC_REGIONS];
  ethosuc_program program;
  uint8_t *arena;
  const ethosuc_job *job; /* Null while none is in flight. */
  void *npu;              /* For the port. */
  unsigned step;
};

/* Returns ETHOSUC_RUNNING at once while the NPU is busy. Otherwise it runs the CPU operators that
 * come next, then starts the next job or returns how the inference ended. */
ethosuc_status ethosuc_poll(ethosuc_run *run);

/* Blocks until the inference ends. */
ethosuc_status ethosuc_wait(ethosuc_run *run);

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

/* The rest serves generated code. */

typedef struct ethosuc_model {
  ethosuc_program program;
  size_t arena_bytes;
  size_t fast_bytes;
} ethosuc_model;

ethosuc_status ethosuc_check_memory(const ethosuc_model *model, const ethosuc_memory *memory);
ethosuc_status ethosuc_invoke(const ethosuc_model *model, const ethosuc_memory *memory);
ethosuc_status ethosuc_start(const ethosuc_model *model, const ethosuc_memory *memory,
                             ethosuc_run *run);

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

#ifdef __cplusplus
}
#endif

#endif
