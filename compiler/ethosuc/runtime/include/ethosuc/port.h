/* How the runtime reaches an NPU. Firmware links one implementation: see ports/. */
#ifndef ETHOSUC_PORT_H
#define ETHOSUC_PORT_H

#include "ethosuc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each works on `run->job`, whose regions are in `run->bases` and `run->sizes_bytes`. */

/* Runs the job to its end. */
ethosuc_status ethosuc_port_invoke(ethosuc_run *run);

/* Returns ETHOSUC_RUNNING, or an error. */
ethosuc_status ethosuc_port_start(ethosuc_run *run);

/* Returns how the started job ended or, unless `block`, ETHOSUC_RUNNING. */
ethosuc_status ethosuc_port_wait(ethosuc_run *run, bool block);

/* Arm's driver may substitute its own fast memory for a third region, so give it one only if the
 * job uses it. */
static inline int ethosuc_region_count(const ethosuc_run *run) {
  return run->sizes_bytes[ETHOSUC_REGION_FAST] ? ETHOSUC_REGIONS : ETHOSUC_REGION_FAST;
}

#ifdef __cplusplus
}
#endif

#endif
