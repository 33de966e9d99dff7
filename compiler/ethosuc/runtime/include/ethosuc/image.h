/* Runs models that firmware loads at run time. It needs no heap, and is all inline so that firmware
 * without it links nothing of it: include it in one file.
 *
 * The checksum finds damage. It is no signature: an image's commands can read and write whatever the
 * NPU reaches. Firmware that checks a signature itself may define ETHOSUC_IMAGE_SKIP_CHECKSUM.
 */
#ifndef ETHOSUC_IMAGE_H
#define ETHOSUC_IMAGE_H

#include <string.h>

#include "ethosuc.h"
#include "ethosuc/checksum.h"
#include "ethosuc/conversions.h"
#include "ethosuc/image_format.h"

/* An opened image. It may be copied, but must stay where it is during an inference. */
typedef struct ethosuc_image {
  ethosuc_model model; /* With arena_bytes and fast_bytes, the memory that it needs. */
  const ethosuc_image_header *header; /* Null unless it opened. */
  const ethosuc_image_tensor *inputs, *outputs;
  bool weights_are_clean;
} ethosuc_image;

/* Checks an image, which then stays in use where it is. `bytes` is aligned to 16, and `size` may be
 * that of a larger slot. */
static inline ethosuc_status ethosuc_image_open(ethosuc_image *, const void *bytes, size_t size);

/* These are as a generated library's functions. */
static inline ethosuc_status ethosuc_image_init(const ethosuc_image *, const ethosuc_memory *);
static inline ethosuc_status ethosuc_image_invoke(const ethosuc_image *, const ethosuc_memory *);
static inline ethosuc_status ethosuc_image_start(const ethosuc_image *, const ethosuc_memory *,
                                                 ethosuc_run *);

/* These return null if there is no such tensor, or the memory does not suit the image. */
static inline void *ethosuc_image_input(const ethosuc_image *, const ethosuc_memory *, size_t index);
static inline const void *ethosuc_image_output(const ethosuc_image *, const ethosuc_memory *,
                                               size_t index);

/* The rest is how. */

#define ETHOSUC_IMAGE_FUNCTION static __attribute__((noinline, unused))

static inline const ethosuc_image_step *ethosuc_image_steps(const ethosuc_image *image) {
  return (const ethosuc_image_step *)(const void *)(image->outputs + image->header->output_count);
}

static inline bool ethosuc_image_spans(uint32_t offset, uint32_t bytes, uint32_t limit) {
  return offset <= limit && bytes <= limit - offset;
}

static inline uint32_t ethosuc_image_element_bytes(uint32_t type) {
  static const uint8_t sizes[ETHOSUC_IMAGE_TYPES] = {1, 1, 2, 4, 4, 8, 1};
  return sizes[type];
}

/* Whether `count` elements lie in the arena, aligned for their type. */
ETHOSUC_IMAGE_FUNCTION bool ethosuc_image_holds(const ethosuc_image_header *header, uint32_t offset,
                                                uint32_t type, uint32_t count) {
  if (type >= ETHOSUC_IMAGE_TYPES || offset > header->arena_bytes) return false;
  const uint32_t size = ethosuc_image_element_bytes(type);
  return offset % size == 0 && count <= (header->arena_bytes - offset) / size;
}

static inline bool ethosuc_image_tensor_is_valid(const ethosuc_image_header *header,
                                                 const ethosuc_image_tensor *tensor) {
  uint32_t count = 1;
  if (tensor->rank > ETHOSUC_IMAGE_MOST_RANK) return false;
  for (uint32_t axis = 0; axis < tensor->rank; axis++) {
    if (__builtin_mul_overflow(count, tensor->shape[axis], &count)) return false;
  }
  return ethosuc_image_holds(header, tensor->offset, tensor->type, count) &&
         tensor->bytes == count * ethosuc_image_element_bytes(tensor->type);
}

static inline bool ethosuc_image_operand_is_valid(const ethosuc_image_header *header,
                                                  const ethosuc_image_operand *operand,
                                                  uint32_t count) {
  return operand->type <= ETHOSUC_IMAGE_FLOAT32 && operand->zero_point >= INT16_MIN &&
         operand->zero_point <= INT16_MAX &&
         ethosuc_image_holds(header, operand->offset, operand->type, count);
}

/* Arm's driver follows the lengths in a payload unchecked, so only one form of it is allowed. */
static inline bool ethosuc_image_payload_is_valid(const uint8_t *bytes, uint32_t size) {
  const ethosuc_image_payload *const payload = (const ethosuc_image_payload *)(const void *)bytes;
  return size >= sizeof *payload && payload->magic == UINT32_C(0x31504f43) &&
         payload->configure == 1 && payload->skip[0] == 5 && payload->skip[1] == 5 &&
         payload->skip[2] == 5 && payload->execute == 2 &&
         size == sizeof *payload + 4 * ((uint32_t)payload->words_high << 16 | payload->words_low);
}

static inline bool ethosuc_image_step_is_valid(const ethosuc_image_header *header,
                                               const ethosuc_image_step *step) {
  switch (step->kind) {
  case ETHOSUC_IMAGE_JOB:
    return (step->as.job.payload | step->as.job.weights) % 16 == 0 &&
           ethosuc_image_spans(step->as.job.weights, step->as.job.weights_bytes, header->tables) &&
           ethosuc_image_spans(step->as.job.payload, step->as.job.payload_bytes, header->tables) &&
           ethosuc_image_payload_is_valid((const uint8_t *)header + step->as.job.payload,
                                          step->as.job.payload_bytes);
  case ETHOSUC_IMAGE_FILL:
    return ethosuc_image_spans(step->as.fill.offset, step->as.fill.bytes, header->arena_bytes);
  case ETHOSUC_IMAGE_CONVERT:
    return ethosuc_image_operand_is_valid(header, &step->as.convert.in, step->as.convert.count) &&
           ethosuc_image_operand_is_valid(header, &step->as.convert.out, step->as.convert.count);
  }
  return false;
}

/* Returns a type of 8 or 16 bits, so that there is no code for any other. */
static inline ethosuc_type ethosuc_image_narrow(uint32_t type) {
  return type < ETHOSUC_IMAGE_INT16 ? (ethosuc_type)type : ETHOSUC_INT16;
}

/* A function of its own, for the reason that a kernel is. */
ETHOSUC_IMAGE_FUNCTION void ethosuc_image_convert(const ethosuc_image_step *step, uint8_t *arena) {
  const ethosuc_image_operand from = step->as.convert.in, to = step->as.convert.out;
  const size_t count = step->as.convert.count;
  const void *const in = arena + from.offset;
  void *const out = arena + to.offset;
  const ethosuc_type in_type = ethosuc_image_narrow(from.type), type = ethosuc_image_narrow(to.type);
  const float scale = step->as.convert.scale;
  if (from.type == ETHOSUC_IMAGE_FLOAT32) {
    ethosuc_quantize(count, (const float *)in, out, type, to.zero_point, scale,
                     step->as.convert.by.inverse.leading, step->as.convert.by.inverse.rest);
  } else if (to.type == ETHOSUC_IMAGE_FLOAT32) {
    ethosuc_dequantize(count, in, in_type, from.zero_point, scale, (float *)out);
  } else {
    ethosuc_requantize(count, in, in_type, from.zero_point, out, type, to.zero_point,
                       step->as.convert.by.ratio.multiplier, (int)step->as.convert.by.ratio.shift);
  }
}

/* Runs the steps of init if the run has a context, and otherwise those of an inference. */
ETHOSUC_IMAGE_FUNCTION ethosuc_status ethosuc_image_program(ethosuc_run *run) {
  /* The model is an image's first member. Opening needed the image to be writable. */
  ethosuc_image *const image = (ethosuc_image *)(uintptr_t)run->model;
  const ethosuc_image_header *const header = image->header;
  const bool is_init = run->context != NULL;
  const ethosuc_image_step *const steps = ethosuc_image_steps(image) + (is_init ? 0 : header->init_steps);
  while (run->step < (is_init ? header->init_steps : header->invoke_steps)) {
    const ethosuc_image_step *const step = &steps[run->step++];
    if (step->kind == ETHOSUC_IMAGE_CONVERT) {
      ethosuc_image_convert(step, run->arena);
    } else if (step->kind == ETHOSUC_IMAGE_FILL) {
      memset(run->arena + step->as.fill.offset, (uint8_t)step->as.fill.value, step->as.fill.bytes);
    } else {
      run->own_job.payload = (const uint8_t *)header + step->as.job.payload;
      run->own_job.payload_bytes = step->as.job.payload_bytes;
      run->own_job.weights = (const uint8_t *)header + step->as.job.weights;
      run->own_job.weights_bytes = step->as.job.weights_bytes;
      run->own_job.weights_are_clean = &image->weights_are_clean;
      run->own_job.number = step->as.job.number;
      return ethosuc_yield(run, &run->own_job, run->step);
    }
  }
  return ETHOSUC_OK;
}

/* Null unless something that supplies other settings is linked. */
static const char ethosuc_image_supplier
    __attribute__((weakref("ethosuc_needs_config_select_c_or_npu_macros")));

static inline bool ethosuc_image_suits_driver(const ethosuc_image_header *header) {
  for (unsigned shift = 0; shift < 8; shift += 2) {
    const unsigned port = ETHOSUC_PORT_OF(ETHOSUC_DRIVER_SETTINGS(header->npu) >> shift & 3);
    if (ETHOSUC_CHECKS_PORTS && !(header->ports >> shift >> port & 1)) return false;
  }
  return true;
}

static inline ethosuc_status ethosuc_image_check(const ethosuc_image_header *header, size_t size) {
  if ((uintptr_t)header % 16 != 0) return ETHOSUC_ERROR_IMAGE_MISALIGNED;
  if (!header || size < sizeof *header || header->magic != ETHOSUC_IMAGE_MAGIC) {
    return ETHOSUC_ERROR_IMAGE_DAMAGED;
  }
  if (header->version != ETHOSUC_IMAGE_VERSION) return ETHOSUC_ERROR_IMAGE_VERSION;
  const uint32_t tensors = (uint32_t)header->input_count + header->output_count;
  const uint32_t steps = (uint32_t)header->init_steps + header->invoke_steps;
  const uint32_t tables_bytes =
      (uint32_t)(tensors * sizeof(ethosuc_image_tensor) + steps * sizeof(ethosuc_image_step));
  if (header->image_bytes > size || header->tables < sizeof *header || header->tables % 4 != 0 ||
      !ethosuc_image_spans(header->tables, tables_bytes, header->image_bytes) ||
      (header->arena_bytes | header->fast_bytes) > INT32_MAX ||
      header->name[sizeof header->name - 1] != '\0') {
    return ETHOSUC_ERROR_IMAGE_DAMAGED;
  }
#ifndef ETHOSUC_IMAGE_SKIP_CHECKSUM
  const size_t skipped = offsetof(ethosuc_image_header, npu);
  if (ethosuc_crc(0, (const uint8_t *)header + skipped, header->image_bytes - skipped) != header->checksum) {
    return ETHOSUC_ERROR_IMAGE_DAMAGED;
  }
#endif
  const void *const tables = (const uint8_t *)header + header->tables;
  const ethosuc_image_tensor *tensor = (const ethosuc_image_tensor *)tables;
  for (uint32_t i = 0; i < tensors; i++) {
    if (!ethosuc_image_tensor_is_valid(header, tensor++)) return ETHOSUC_ERROR_IMAGE_DAMAGED;
  }
  const ethosuc_image_step *step = (const ethosuc_image_step *)(const void *)tensor;
  for (uint32_t i = 0; i < steps; i++) {
    if (!ethosuc_image_step_is_valid(header, step++)) return ETHOSUC_ERROR_IMAGE_DAMAGED;
  }
  return ETHOSUC_NPU_DIFFERS(header->npu) ? ETHOSUC_ERROR_WRONG_NPU : ETHOSUC_OK;
}

static inline ethosuc_status ethosuc_image_open(ethosuc_image *image, const void *bytes, size_t size) {
  const ethosuc_image_header *const header = (const ethosuc_image_header *)bytes;
  const char *const supplier = &ethosuc_image_supplier;
  image->header = NULL;
  ETHOSUC_TRY(ethosuc_image_check(header, size));
  const bool suits_driver = ethosuc_image_suits_driver(header);
  if (!suits_driver && !supplier) return ETHOSUC_ERROR_WRONG_PORTS;
  image->model.program = ethosuc_image_program;
  image->model.name = header->name;
  image->model.arena_bytes = ETHOSUC_PADDED(header->arena_bytes);
  image->model.fast_bytes = ETHOSUC_PADDED(header->fast_bytes);
  image->model.npu = header->npu;
  image->model.settings = suits_driver ? ETHOSUC_DRIVER_SETTINGS(header->npu) : header->settings;
  image->model.supplier = supplier;
  image->inputs = (const ethosuc_image_tensor *)(const void *)((const uint8_t *)bytes + header->tables);
  image->outputs = image->inputs + header->input_count;
  image->weights_are_clean = false;
  image->header = header;
  return ETHOSUC_OK;
}

ETHOSUC_IMAGE_FUNCTION ethosuc_status ethosuc_image_run(const ethosuc_image *image,
                                                        const ethosuc_memory *memory, bool is_init) {
  ethosuc_run run;
  if (!image->header) return ETHOSUC_ERROR_IMAGE_DAMAGED;
  ETHOSUC_TRY(ethosuc_prepare(&image->model, memory, &run));
  run.context = is_init ? &run : NULL;
  return ethosuc_advance(&run, true);
}

static inline ethosuc_status ethosuc_image_init(const ethosuc_image *image,
                                                const ethosuc_memory *memory) {
  return ethosuc_image_run(image, memory, true);
}

static inline ethosuc_status ethosuc_image_invoke(const ethosuc_image *image,
                                                  const ethosuc_memory *memory) {
  return ethosuc_image_run(image, memory, false);
}

static inline ethosuc_status ethosuc_image_start(const ethosuc_image *image,
                                                 const ethosuc_memory *memory, ethosuc_run *run) {
  /* With no memory, preparing fails as it should: leaving a run that is not in flight as not started. */
  const ethosuc_status status = ethosuc_prepare(&image->model, image->header ? memory : NULL, run);
  if (status != ETHOSUC_OK) return image->header ? status : ETHOSUC_ERROR_IMAGE_DAMAGED;
  run->context = NULL;
  return ethosuc_resume(run, false);
}

ETHOSUC_IMAGE_FUNCTION void *ethosuc_image_locate(const ethosuc_image *image,
                                                  const ethosuc_memory *memory, bool is_output,
                                                  size_t index) {
  const ethosuc_image_header *const header = image->header;
  if (!header || index >= (is_output ? header->output_count : header->input_count)) return NULL;
  if (ethosuc_check_memory(&image->model, memory) != ETHOSUC_OK) return NULL;
  return (uint8_t *)memory->arena + (is_output ? image->outputs : image->inputs)[index].offset;
}

static inline void *ethosuc_image_input(const ethosuc_image *image, const ethosuc_memory *memory,
                                        size_t index) {
  return ethosuc_image_locate(image, memory, false, index);
}

static inline const void *ethosuc_image_output(const ethosuc_image *image,
                                               const ethosuc_memory *memory, size_t index) {
  return ethosuc_image_locate(image, memory, true, index);
}

#endif
