/* Tells Arm's driver which port serves each region, for models that need other ports than it would
 * use. Link it beside ethosu_driver.c: from an archive, only such a model draws it in.
 *
 * The hook came with release 1.0, and does not say which NPU asks. So for an older driver, or with
 * several NPUs, this file is empty: build the driver and the firmware with the NPU_QCONFIG and
 * NPU_REGIONCFG_ values of the model's header.
 */
#include "ethosu_driver.h"

#include "ethosuc/port.h"

#if defined(ETHOSU_DRIVER_VERSION_MAJOR) && ETHOSU_DRIVER_VERSION_MAJOR >= 1 && ETHOSUC_MOST_NPUS == 1

const char ethosuc_needs_config_select_c_or_npu_macros = 0;

/* Jobs that others start, such as TFLite Micro, keep the driver's settings. */
#ifdef ETHOSU65
#define OTHER_JOBS ETHOSUC_DRIVER_SETTINGS(ETHOSUC_U65_256)
#else
#define OTHER_JOBS ETHOSUC_DRIVER_SETTINGS(0)
#endif

/* The index is -1 for the command stream, and otherwise a region's. */
unsigned int ethosu_config_select(uint64_t address, int index) {
  const unsigned settings = ethosuc_starting ? ethosuc_starting->settings : OTHER_JOBS;
  /* The caller's own buffers go the way of the arena. */
  const int region = index > ETHOSUC_REGION_FAST ? ETHOSUC_REGION_ARENA : index;
  (void)address;
  return settings >> 2 * (region + 1) & 3;
}

#endif
