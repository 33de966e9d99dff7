/* The interface of Arm's core driver, as far as the runtime and the examples use it.
 *
 * MOCK_YEAR chooses whose behaviour it has: 2022, 2025 (release 1.0) or 2026 (release 2.0).
 */
#ifndef ETHOSU_DRIVER_H
#define ETHOSU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef MOCK_YEAR
#define MOCK_YEAR 2025
#endif
#define ETHOSU_DRIVER_VERSION_MAJOR (MOCK_YEAR < 2025 ? 0 : MOCK_YEAR - 2024)

#if MOCK_YEAR < 2023
typedef const uint64_t mock_address;
#else
typedef uint64_t mock_address;
#endif

struct ethosu_driver {
  uint32_t product, log2_macs; /* Of a multi-variant driver's NPU. */
  uint64_t fast_memory;
  size_t fast_bytes;
  const int *holder; /* The errno of the thread that has reserved it. */
  int semaphore, polls_left;
  enum { MOCK_IDLE, MOCK_RUNNING, MOCK_DONE } state;
  bool executing, succeeded;
  const uint8_t *payload;
  size_t payload_bytes;
  const uint64_t *bases;
  const size_t *sizes;
  int count;
  void *user;
};

int ethosu_init(struct ethosu_driver *driver, void *registers, const void *fast_memory,
                size_t fast_bytes, uint32_t secure, uint32_t privileged);
void ethosu_irq_handler(struct ethosu_driver *driver);
int ethosu_soft_reset(struct ethosu_driver *driver);
struct ethosu_driver *ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver *driver);
int ethosu_invoke_async(struct ethosu_driver *driver, const void *payload, int payload_bytes,
                        mock_address *bases, const size_t *sizes, int count, void *user);
int ethosu_wait(struct ethosu_driver *driver, bool block);

#if MOCK_YEAR >= 2026
struct ethosu_driver *ethosu_reserve_driver_ex(uint32_t product, uint32_t log2_macs);
int ethosu_get_product_config_from_cop_data(const void *payload, int payload_bytes,
                                            uint32_t *product, uint32_t *log2_macs);
#endif

/* The application's hooks. */
void ethosu_flush_dcache(const uint64_t *bases, const size_t *sizes, int count);
void ethosu_invalidate_dcache(const uint64_t *bases, const size_t *sizes, int count);
void ethosu_inference_begin(struct ethosu_driver *driver, void *user);
void ethosu_inference_end(struct ethosu_driver *driver, void *user);
#if MOCK_YEAR >= 2025
unsigned int ethosu_config_select(uint64_t address, int index);
#endif

/* What tests control and see. */
extern enum mock_behaviour {
  MOCK_WORKS,
  MOCK_REFUSES,
  MOCK_FAULTS,
  MOCK_HANGS,
  MOCK_ENDS_DURING_RESET /* The interrupt comes just as the NPU is being reset. */
} mock_behaviour;
extern unsigned mock_ports[9]; /* The last job's port for its stream, and then for each region. */

#ifdef __cplusplus
}
#endif

#endif
