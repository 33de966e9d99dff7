/* How the runtime reaches an NPU. Firmware links one implementation: see ports/. */
#ifndef ETHOSUC_PORT_H
#define ETHOSUC_PORT_H

#include "ethosuc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Waits for a free NPU, puts its handle in `run->npu` and starts `run->job` on it. An NPU that
 * it got stays reserved even if the job is refused. */
ethosuc_status ethosuc_port_start(ethosuc_run *run);

/* Returns how the started job ended or, unless `block`, ETHOSUC_RUNNING. */
ethosuc_status ethosuc_port_wait(ethosuc_run *run, bool block);

/* Ends the started job, whether or not it is done. */
void ethosuc_port_stop(ethosuc_run *run);

/* Frees `run->npu` for other jobs. */
void ethosuc_port_release(ethosuc_run *run);

/* The rest is shared by the runtime and the ports. */

/* The model whose job the port for Arm's driver is starting, and otherwise null. */
extern const ethosuc_model *ethosuc_starting;

#if defined(__unix__) || defined(__APPLE__) || defined(_WIN32)
#define ETHOSUC_HOSTED 1
#else
#define ETHOSUC_HOSTED 0
#endif

/* A multi-variant driver may have NPUs of each of the three families. */
#ifdef ETHOSU_MULTI_VARIANT
#define ETHOSUC_MOST_NPUS (3 * ETHOSUC_NPU_COUNT)
#else
#define ETHOSUC_MOST_NPUS ETHOSUC_NPU_COUNT
#endif

/* For words that several threads use. */
#define ETHOSUC_LOAD(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define ETHOSUC_STORE(word, value) __atomic_store_n(&(word), (value), __ATOMIC_RELAXED)

/* Makes `run` the owner, if there is none. */
static inline bool ethosuc_claim(const ethosuc_run **owner, const ethosuc_run *run) {
  const ethosuc_run *none = NULL;
  return __atomic_compare_exchange_n(owner, &none, run, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

#ifdef __cplusplus
}
#endif

#endif
