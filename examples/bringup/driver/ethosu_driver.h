/* A stand-in for Arm's driver, since QEMU has no NPU. On a board, use your vendor's copy of the real
 * one in place of this folder. */
#ifndef ETHOSU_DRIVER_H
#define ETHOSU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ETHOSU_DRIVER_VERSION_MAJOR 1

struct ethosu_driver {
  void *user_arg;
  volatile bool was_interrupted;
};

int ethosu_init(struct ethosu_driver *, void *registers, const void *fast, size_t fast_bytes,
                uint32_t secure, uint32_t privileged);
void ethosu_irq_handler(struct ethosu_driver *);
struct ethosu_driver *ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver *);
int ethosu_invoke_async(struct ethosu_driver *, const void *payload, int payload_bytes,
                        uint64_t *bases, const size_t *sizes, int count, void *user_arg);
int ethosu_wait(struct ethosu_driver *, bool block);

/* The application's hooks. */
void ethosu_flush_dcache(const uint64_t *bases, const size_t *sizes, int count);
void ethosu_invalidate_dcache(const uint64_t *bases, const size_t *sizes, int count);
void ethosu_inference_begin(struct ethosu_driver *, void *user_arg);
unsigned int ethosu_config_select(uint64_t address, int index);

#endif
