/* For generated code whose inputs and outputs are not simply in the arena. */
#ifndef ETHOSUC_EDGES_H
#define ETHOSUC_EDGES_H

#include <string.h>

#include "ethosuc.h"

/* The driver has a setting for each of the caller's buffers too, which by default is 1. */
#if !defined(NPU_REGIONCFG_3) && !defined(NPU_REGIONCFG_4) && !defined(NPU_REGIONCFG_5) && \
    !defined(NPU_REGIONCFG_6) && !defined(NPU_REGIONCFG_7)
#define ETHOSUC_BUFFERS_MISS(port) (ETHOSUC_PORT_OF(1) != (port))
#elif defined(NPU_REGIONCFG_4) && defined(NPU_REGIONCFG_5) && defined(NPU_REGIONCFG_6) && \
    defined(NPU_REGIONCFG_7)
#define ETHOSUC_BUFFERS_MISS(port)                                                             \
  (ETHOSUC_PORT_OF(NPU_REGIONCFG_3) != (port) || ETHOSUC_PORT_OF(NPU_REGIONCFG_4) != (port) || \
   ETHOSUC_PORT_OF(NPU_REGIONCFG_5) != (port) || ETHOSUC_PORT_OF(NPU_REGIONCFG_6) != (port) || \
   ETHOSUC_PORT_OF(NPU_REGIONCFG_7) != (port))
#else
#define ETHOSUC_BUFFERS_MISS(port) 1
#endif

/* As ETHOSUC_SETTINGS_SUPPLIER, for a model whose buffers must go through the arena's port. */
#define ETHOSUC_SUPPLIER_WITH_BUFFERS(npu, settings)                                     \
  (ETHOSUC_CHECKS_PORTS && ETHOSUC_BUFFERS_MISS(ETHOSUC_PORT_OF((settings) >> 4 & 3)) \
       ? &ethosuc_needs_config_select_c_or_npu_macros                                    \
       : ETHOSUC_SETTINGS_SUPPLIER(npu, settings))

static inline ethosuc_status ethosuc_take_rows(ethosuc_run *run, ethosuc_rows fill, void *context) {
  run->fill = fill;
  run->context = context;
  return fill ? ETHOSUC_OK : ETHOSUC_ERROR_NO_ROWS;
}

static inline ethosuc_status ethosuc_ask_for_rows(ethosuc_run *run, void *to, size_t first_row,
                                                  size_t rows) {
  return run->fill(run->context, to, first_row, rows) ? ETHOSUC_OK : ETHOSUC_ERROR_NO_ROWS;
}

/* Makes some memory the run's next region. */
static inline void ethosuc_add_region(ethosuc_run *run, const void *start, size_t bytes) {
  /* The fast memory cannot be skipped, and to some cache hooks a null address means everything. */
  if (run->regions == ETHOSUC_REGION_FAST) run->bases[run->regions++] = (uintptr_t)run->arena;
  run->bases[run->regions] = (uintptr_t)start;
  run->sizes_bytes[run->regions++] = bytes;
}

/* Adds a buffer of the caller's, which must lie apart from the regions before `rivals`. */
static inline ethosuc_status ethosuc_add_buffer(ethosuc_run *run, const void *buffer, size_t bytes,
                                                int rivals) {
  const uintptr_t start = (uintptr_t)buffer;
  if (!buffer) return ETHOSUC_ERROR_NO_MEMORY;
  if (start % ETHOSUC_ALIGNMENT != 0) return ETHOSUC_ERROR_BUFFER_MISALIGNED;
  for (int region = ETHOSUC_REGION_ARENA; region < rivals; region++) {
    const uintptr_t base = (uintptr_t)run->bases[region];
    const size_t size = run->sizes_bytes[region];
    if (size && (start - base < size || base - start < bytes)) return ETHOSUC_ERROR_BUFFERS_OVERLAP;
  }
  ethosuc_add_region(run, buffer, ETHOSUC_PADDED(bytes));
  return ETHOSUC_OK;
}

/* Inputs come first, and may overlap each other. */
static inline ethosuc_status ethosuc_add_input(ethosuc_run *run, const void *input, size_t bytes) {
  return ethosuc_add_buffer(run, input, bytes, ETHOSUC_REGION_FAST + 1);
}

static inline ethosuc_status ethosuc_add_output(ethosuc_run *run, void *output, size_t bytes) {
  return ethosuc_add_buffer(run, output, bytes, run->regions);
}

static inline uint8_t *ethosuc_buffer(const ethosuc_run *run, int region) {
  return (uint8_t *)(uintptr_t)run->bases[region];
}

/* The arena remembers where the outputs go that have no region, so the caller's list need not last. */
static inline void ethosuc_keep_pointer(ethosuc_run *run, size_t offset, void *pointer) {
  memcpy(run->arena + offset, &pointer, sizeof pointer);
}

static inline void *ethosuc_kept_pointer(const ethosuc_run *run, size_t offset) {
  void *pointer;
  memcpy(&pointer, run->arena + offset, sizeof pointer);
  return pointer;
}

#endif
