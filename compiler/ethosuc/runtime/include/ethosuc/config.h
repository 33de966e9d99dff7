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

/* So does Zephyr's Kconfig. */
#if defined(ETHOSUC_NPU)
#elif defined(CONFIG_ETHOS_U55_32)
#define ETHOSUC_NPU ETHOSUC_U55_32
#elif defined(CONFIG_ETHOS_U55_64)
#define ETHOSUC_NPU ETHOSUC_U55_64
#elif defined(CONFIG_ETHOS_U55_128)
#define ETHOSUC_NPU ETHOSUC_U55_128
#elif defined(CONFIG_ETHOS_U55_256)
#define ETHOSUC_NPU ETHOSUC_U55_256
#elif defined(CONFIG_ETHOS_U65_256)
#define ETHOSUC_NPU ETHOSUC_U65_256
#elif defined(CONFIG_ETHOS_U65_512)
#define ETHOSUC_NPU ETHOSUC_U65_512
#elif defined(CONFIG_ETHOS_U85_128)
#define ETHOSUC_NPU ETHOSUC_U85_128
#elif defined(CONFIG_ETHOS_U85_256)
#define ETHOSUC_NPU ETHOSUC_U85_256
#elif defined(CONFIG_ETHOS_U85_512)
#define ETHOSUC_NPU ETHOSUC_U85_512
#elif defined(CONFIG_ETHOS_U85_1024)
#define ETHOSUC_NPU ETHOSUC_U85_1024
#elif defined(CONFIG_ETHOS_U85_2048)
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

/* Of the driver's region settings, 0 and 1 choose the SRAM port, and 2 and 3 the external one. */
#define ETHOSUC_PORT_DIFFERS(setting, planned) ((setting) / 2 != (planned) / 2)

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

/* `port` is sram or external: the NPU's port through which the model expects to reach it. */
#if defined(ETHOSUC_MODEL_SECTION)
#define ETHOSUC_MODEL_PLACEMENT(port) ETHOSUC_ALIGNED_IN(ETHOSUC_MODEL_SECTION)
#elif defined(ETHOSUC_LINKER_FRAGMENT)
#define ETHOSUC_MODEL_PLACEMENT(port) ETHOSUC_ALIGNED_IN("ethosuc_model_" #port)
#else
#define ETHOSUC_MODEL_PLACEMENT(port) ETHOSUC_ALIGNED
#endif

#if defined(ETHOSUC_ARENA_SECTION)
#define ETHOSUC_ARENA_PLACEMENT(port) ETHOSUC_ALIGNED_IN(ETHOSUC_ARENA_SECTION)
#elif defined(ETHOSUC_LINKER_FRAGMENT)
#define ETHOSUC_ARENA_PLACEMENT(port) ETHOSUC_ALIGNED_IN("ethosuc_arena_" #port)
#else
#define ETHOSUC_ARENA_PLACEMENT(port) ETHOSUC_ALIGNED
#endif

#if defined(ETHOSUC_FAST_SECTION)
#define ETHOSUC_FAST_PLACEMENT ETHOSUC_ALIGNED_IN(ETHOSUC_FAST_SECTION)
#elif defined(ETHOSUC_LINKER_FRAGMENT)
#define ETHOSUC_FAST_PLACEMENT ETHOSUC_ALIGNED_IN("ethosuc_fast_sram")
#else
#define ETHOSUC_FAST_PLACEMENT ETHOSUC_ALIGNED
#endif

#if defined(ETHOSUC_LINKER_FRAGMENT) && \
    (defined(ETHOSUC_MODEL_SECTION) || defined(ETHOSUC_ARENA_SECTION) || defined(ETHOSUC_FAST_SECTION))
#error "ethosuc.ld cannot check sections that have other names: define ETHOSUC_LINKER_FRAGMENT or ETHOSUC_..._SECTION, not both"
#endif

#define ETHOSUC_DEFINE_ARENA(name, bytes, port) \
  static uint8_t name[ETHOSUC_PADDED(bytes)] ETHOSUC_ARENA_PLACEMENT(port)

#define ETHOSUC_DEFINE_MEMORY(name, arena_bytes, port)   \
  ETHOSUC_DEFINE_ARENA(name##_arena, arena_bytes, port); \
  static const ethosuc_memory name = {name##_arena, sizeof name##_arena, NULL, 0}

#define ETHOSUC_DEFINE_MEMORY_WITH_FAST(name, arena_bytes, port, fast_bytes)     \
  ETHOSUC_DEFINE_ARENA(name##_arena, arena_bytes, port);                         \
  static uint8_t name##_fast[ETHOSUC_PADDED(fast_bytes)] ETHOSUC_FAST_PLACEMENT; \
  static const ethosuc_memory name = {name##_arena, sizeof name##_arena, name##_fast, sizeof name##_fast}

#endif
