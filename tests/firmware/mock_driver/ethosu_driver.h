/* Declares the functions of Arm's core driver that the port calls. The tests define them. */
#ifndef ETHOSU_DRIVER_H
#define ETHOSU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Drivers from before February 2023 make the addresses const. */
#ifndef BASE_QUALIFIER
#define BASE_QUALIFIER
#endif

#define JOB_PARAMETERS                                                           \
  struct ethosu_driver *driver, const void *payload, int payload_bytes,          \
      BASE_QUALIFIER uint64_t *bases, const size_t *sizes, int count, void *user

struct ethosu_driver;
struct ethosu_driver *ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver *driver);
int ethosu_invoke_v3(JOB_PARAMETERS);
int ethosu_invoke_async(JOB_PARAMETERS);
int ethosu_wait(struct ethosu_driver *driver, bool block);

#ifdef ETHOSU_MULTI_VARIANT
struct ethosu_driver *ethosu_reserve_driver_ex(uint32_t product, uint32_t log2_macs);
int ethosu_get_product_config_from_cop_data(const void *payload, int payload_bytes,
                                            uint32_t *product, uint32_t *log2_macs);
#endif

#endif
