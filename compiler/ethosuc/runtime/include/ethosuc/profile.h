/* Times each NPU job and CPU operator of the generated code, if ETHOSUC_PROFILE is defined.
 * Otherwise nothing of this is compiled. */
#ifndef ETHOSUC_PROFILE_H
#define ETHOSUC_PROFILE_H

#ifndef ETHOSUC_PROFILE

#define ETHOSUC_START_CLOCK() (void)0
#define ETHOSUC_TIME_STEP(number) (void)0

#else

#include <stdio.h>
#include <string.h>

#include "ethosuc.h"

typedef struct ethosuc_timing {
  uint64_t ticks;
  uint32_t runs;
} ethosuc_timing;

/* For a program's body, which has `run` and the library's `timings` in scope. */
#define ETHOSUC_START_CLOCK() (run->clock = ethosuc_clock())
#define ETHOSUC_TIME_STEP(number) ethosuc_time_step(run, &timings[number])

static inline void ethosuc_time_step(ethosuc_run *run, ethosuc_timing *timing) {
  const uint32_t now = ethosuc_clock();
  timing->ticks += now - run->clock;
  timing->runs++;
  run->clock = now;
}

/* Writes a line for each step that has run, and starts afresh. `build` tells this compilation of
 * the model from any other. */
static inline void ethosuc_print_timings(const char *build, ethosuc_timing *timings, unsigned count,
                                         uint32_t clock_hz, int (*print_line)(const char *)) {
  for (unsigned step = 0; step < count; step++) {
    char line[128];
    if (timings[step].runs == 0) continue;
    snprintf(line, sizeof line, "ethosuc-profile %s step %u runs %lu ticks %lu hz %lu end", build,
             step, (unsigned long)timings[step].runs,
             (unsigned long)(timings[step].ticks / timings[step].runs), (unsigned long)clock_hz);
    print_line(line);
  }
  memset(timings, 0, count * sizeof *timings);
}

#endif
#endif
