/* Build-time settings. Define them for the whole firmware, with the compiler's -D:
 *
 *   ETHOSUC_NPU              the board's NPU, such as ETHOSUC_U55_128
 *   ETHOSUC_NPU_COUNT        how many NPUs of one kind the driver has, if more than one
 *   ETHOSUC_MEMORY_MODE      the board's memory mode, such as ETHOSUC_SHARED_SRAM
 *   ETHOSUC_ALIGNMENT        the data cache's line in bytes, if it is not 32
 *   ETHOSUC_MODEL_SECTION    "name" of the section for weights and command streams
 *   ETHOSUC_ARENA_SECTION    "name" of the section for arenas
 *   ETHOSUC_FAST_SECTION     "name" of the section for fast memory
 *   ETHOSUC_LINKER_FRAGMENT  use the sections that ethosuc.ld places and checks
 *   ETHOSUC_FAST_ADDRESS     the fast memory that ethosu_init is given, with ETHOSUC_FAST_SIZE
 *   ETHOSUC_PROFILE          time each step with ethosuc_clock
 *   ETHOSUC_DRIVER_SELECTS_PORTS  the firmware has its own ethosu_config_select
 */
#ifndef ETHOSUC_CONFIG_H
#define ETHOSUC_CONFIG_H

/* Numbers, so that the preprocessor can compare them. A misspelt name counts as 0: a mismatch. */
#define ETHOSUC_U55_32 550032
#define ETHOSUC_U55_64 550064
#define ETHOSUC_U55_128 550128
#define ETHOSUC_U55_256 550256
#define ETHOSUC_U65_256 650256
#define ETHOSUC_U65_512 650512
#define ETHOSUC_U85_128 850128
#define ETHOSUC_U85_256 850256
#define ETHOSUC_U85_512 850512
#define ETHOSUC_U85_1024 851024
#define ETHOSUC_U85_2048 852048
#define ETHOSUC_ANY_NPU 1 /* For firmware that drives several kinds. */

#define ETHOSUC_SRAM_ONLY 1
#define ETHOSUC_SHARED_SRAM 2
#define ETHOSUC_DEDICATED_SRAM 3

/* Arm's driver is built with macros that name its NPU, and they serve as well. */
#if !defined(ETHOSUC_NPU) && defined(ETHOSU_MACS) && !defined(ETHOSU_MULTI_VARIANT)
#if defined(ETHOSU55)
#define ETHOSUC_NPU (550000 + ETHOSU_MACS)
#elif defined(ETHOSU65)
#define ETHOSUC_NPU (650000 + ETHOSU_MACS)
#elif defined(ETHOSU85)
#define ETHOSUC_NPU (850000 + ETHOSU_MACS)
#endif
#endif

/* So does Zephyr's Kconfig, under its present names and its older ones. */
#if defined(ETHOSUC_NPU)
#elif defined(CONFIG_ETHOS_U55_32) || defined(CONFIG_ARM_ETHOS_U55_32)
#define ETHOSUC_NPU ETHOSUC_U55_32
#elif defined(CONFIG_ETHOS_U55_64) || defined(CONFIG_ARM_ETHOS_U55_64)
#define ETHOSUC_NPU ETHOSUC_U55_64
#elif defined(CONFIG_ETHOS_U55_128) || defined(CONFIG_ARM_ETHOS_U55_128)
#define ETHOSUC_NPU ETHOSUC_U55_128
#elif defined(CONFIG_ETHOS_U55_256) || defined(CONFIG_ARM_ETHOS_U55_256)
#define ETHOSUC_NPU ETHOSUC_U55_256
#elif defined(CONFIG_ETHOS_U65_256) || defined(CONFIG_ARM_ETHOS_U65_256)
#define ETHOSUC_NPU ETHOSUC_U65_256
#elif defined(CONFIG_ETHOS_U65_512) || defined(CONFIG_ARM_ETHOS_U65_512)
#define ETHOSUC_NPU ETHOSUC_U65_512
#elif defined(CONFIG_ETHOS_U85_128) || defined(CONFIG_ARM_ETHOS_U85_128)
#define ETHOSUC_NPU ETHOSUC_U85_128
#elif defined(CONFIG_ETHOS_U85_256) || defined(CONFIG_ARM_ETHOS_U85_256)
#define ETHOSUC_NPU ETHOSUC_U85_256
#elif defined(CONFIG_ETHOS_U85_512) || defined(CONFIG_ARM_ETHOS_U85_512)
#define ETHOSUC_NPU ETHOSUC_U85_512
#elif defined(CONFIG_ETHOS_U85_1024) || defined(CONFIG_ARM_ETHOS_U85_1024)
#define ETHOSUC_NPU ETHOSUC_U85_1024
#elif defined(CONFIG_ETHOS_U85_2048) || defined(CONFIG_ARM_ETHOS_U85_2048)
#define ETHOSUC_NPU ETHOSUC_U85_2048
#endif

#ifdef ETHOSUC_NPU
#define ETHOSUC_NPU_DIFFERS(npu) (ETHOSUC_NPU != (npu) && ETHOSUC_NPU != ETHOSUC_ANY_NPU)
#else
#define ETHOSUC_NPU_DIFFERS(npu) 0
#endif

#ifndef ETHOSUC_NPU_COUNT
#define ETHOSUC_NPU_COUNT 1
#endif

#ifdef ETHOSUC_MEMORY_MODE
#define ETHOSUC_MEMORY_MODE_DIFFERS(mode) (ETHOSUC_MEMORY_MODE != (mode))
#else
#define ETHOSUC_MEMORY_MODE_DIFFERS(mode) 0
#endif

/* Buffers start on a cache line and fill whole lines, or invalidating one after a job would
 * discard a neighbour's data. */
#ifndef ETHOSUC_ALIGNMENT
#define ETHOSUC_ALIGNMENT 32
#endif
#if ETHOSUC_ALIGNMENT < 16 || (ETHOSUC_ALIGNMENT & (ETHOSUC_ALIGNMENT - 1))
#error "ETHOSUC_ALIGNMENT must be a power of two, and at least the 16 bytes that the NPU needs"
#endif
#define ETHOSUC_PADDED(bytes) (((bytes) + ETHOSUC_ALIGNMENT - 1) / ETHOSUC_ALIGNMENT * ETHOSUC_ALIGNMENT)

#define ETHOSUC_ALIGNED __attribute__((aligned(ETHOSUC_ALIGNMENT)))
#define ETHOSUC_ALIGNED_IN(name) __attribute__((aligned(ETHOSUC_ALIGNMENT), section(name)))

/* A board's sections are those of its vendor's linker scripts, which Zephyr does not use. */
#if defined(__ELF__) && !defined(__ZEPHYR__)
#define ETHOSUC_BOARD_SECTION(name) ETHOSUC_ALIGNED_IN(name)
#else
#define ETHOSUC_BOARD_SECTION(name) ETHOSUC_ALIGNED
#endif

/* `port` is sram for the NPU's port 0, or external for its port 1. */
#if defined(ETHOSUC_MODEL_SECTION)
#define ETHOSUC_MODEL_PLACEMENT(port, otherwise) ETHOSUC_ALIGNED_IN(ETHOSUC_MODEL_SECTION)
#elif defined(ETHOSUC_LINKER_FRAGMENT)
#define ETHOSUC_MODEL_PLACEMENT(port, otherwise) ETHOSUC_ALIGNED_IN("ethosuc_model_" #port)
#else
#define ETHOSUC_MODEL_PLACEMENT(port, otherwise) otherwise
#endif

#if defined(ETHOSUC_ARENA_SECTION)
#define ETHOSUC_ARENA_PLACEMENT(port, otherwise) ETHOSUC_ALIGNED_IN(ETHOSUC_ARENA_SECTION)
#elif defined(ETHOSUC_LINKER_FRAGMENT)
#define ETHOSUC_ARENA_PLACEMENT(port, otherwise) ETHOSUC_ALIGNED_IN("ethosuc_arena_" #port)
#else
#define ETHOSUC_ARENA_PLACEMENT(port, otherwise) otherwise
#endif

#if defined(ETHOSUC_FAST_SECTION)
#define ETHOSUC_FAST_PLACEMENT(otherwise) ETHOSUC_ALIGNED_IN(ETHOSUC_FAST_SECTION)
#elif defined(ETHOSUC_LINKER_FRAGMENT)
#define ETHOSUC_FAST_PLACEMENT(otherwise) ETHOSUC_ALIGNED_IN("ethosuc_fast_sram")
#else
#define ETHOSUC_FAST_PLACEMENT(otherwise) otherwise
#endif

#if defined(ETHOSUC_LINKER_FRAGMENT) && \
    (defined(ETHOSUC_MODEL_SECTION) || defined(ETHOSUC_ARENA_SECTION) || defined(ETHOSUC_FAST_SECTION))
#error "ethosuc.ld cannot check sections that have other names: define ETHOSUC_LINKER_FRAGMENT or ETHOSUC_..._SECTION, not both"
#endif

/* Zephyr gives the driver the fast memory that the devicetree names. */
#if defined(__ZEPHYR__) && !defined(ETHOSUC_FAST_ADDRESS)
#include <zephyr/devicetree.h>
#define ETHOSUC_NODE DT_INST(0, arm_ethos_u)
#if DT_NODE_HAS_PROP(ETHOSUC_NODE, fast_memory_region)
#define ETHOSUC_FAST_ADDRESS DT_REG_ADDR(DT_PHANDLE(ETHOSUC_NODE, fast_memory_region))
#define ETHOSUC_FAST_SIZE DT_REG_SIZE(DT_PHANDLE(ETHOSUC_NODE, fast_memory_region))
#endif
#endif

/* Leaves a fact for `ethosuc check-elf` as the name of a symbol, which takes no room on the device. */
#ifdef __ELF__
#define ETHOSUC_NOTE(fact) __asm__(".set ethosuc." fact ", 0")
#else
#define ETHOSUC_NOTE(fact) struct ethosuc_note
#endif

#ifdef ETHOSUC_DRIVER_SELECTS_PORTS
ETHOSUC_NOTE("any_port");
#endif

#if ETHOSUC_ALIGNMENT == 16
#define ETHOSUC_LINE_TEXT "16"
#elif ETHOSUC_ALIGNMENT == 32
#define ETHOSUC_LINE_TEXT "32"
#else
#define ETHOSUC_LINE_TEXT "64"
#endif

#define ETHOSUC_DEFINE_BUFFER(model, role, name, bytes, placement)  \
  ETHOSUC_NOTE(#model "." #role ".buffer." #name "." ETHOSUC_LINE_TEXT); \
  static uint8_t name[ETHOSUC_PADDED(bytes)] placement

#define ETHOSUC_DEFINE_MEMORY(model, name, arena_bytes, placement)            \
  ETHOSUC_DEFINE_BUFFER(model, arena, name##_arena, arena_bytes, placement); \
  static const ethosuc_memory name = {name##_arena, sizeof name##_arena, NULL, 0}

#ifdef ETHOSUC_FAST_ADDRESS
#define ETHOSUC_DEFINE_MEMORY_WITH_FAST(model, name, arena_bytes, placement, fast_bytes, ignored)  \
  ETHOSUC_DEFINE_BUFFER(model, arena, name##_arena, arena_bytes, placement);                       \
  extern char fast_memory_must_hold_##model[(fast_bytes) <= (ETHOSUC_FAST_SIZE) ? 1 : -1]          \
      __attribute__((unused));                                                                     \
  static const ethosuc_memory name = {name##_arena, sizeof name##_arena,                           \
                                      (void *)(ETHOSUC_FAST_ADDRESS), ETHOSUC_FAST_SIZE}
#else
#define ETHOSUC_DEFINE_MEMORY_WITH_FAST(model, name, arena_bytes, placement, fast_bytes, fast_placement) \
  ETHOSUC_DEFINE_BUFFER(model, arena, name##_arena, arena_bytes, placement);                       \
  ETHOSUC_DEFINE_BUFFER(model, fast, name##_fast, fast_bytes, fast_placement);                     \
  static const ethosuc_memory name = {name##_arena, sizeof name##_arena, name##_fast, sizeof name##_fast}
#endif

#endif
