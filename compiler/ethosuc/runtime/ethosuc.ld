/* Places models, arenas and fast memory, and fails the link if one lies where the NPU would not
 * find it through the port that its memory mode plans for.
 *
 * Compile everything with -DETHOSUC_LINKER_FRAGMENT. In a GNU ld script, name a memory region for
 * each kind of buffer, say which addresses each of the NPU's ports reaches, and include this file
 * inside SECTIONS:
 *
 *   REGION_ALIAS("ETHOSUC_MODEL", FLASH);
 *   REGION_ALIAS("ETHOSUC_ARENA", SRAM);
 *   REGION_ALIAS("ETHOSUC_FAST", SRAM);
 *   ethosuc_sram_port_start = 0x21000000;      ethosuc_sram_port_end = 0x21400000;
 *   ethosuc_external_port_start = 0x60000000;  ethosuc_external_port_end = 0x80000000;
 *   SECTIONS { ... INCLUDE ethosuc.ld ... }
 */

.ethosuc_model : {
  ethosuc_model_sram_start = .;
  *(ethosuc_model_sram)
  ethosuc_model_sram_end = .;
  *(ethosuc_model_external)
  ethosuc_model_external_end = .;
} > ETHOSUC_MODEL

.ethosuc_arena (NOLOAD) : {
  ethosuc_arena_sram_start = .;
  *(ethosuc_arena_sram)
  ethosuc_arena_sram_end = .;
  *(ethosuc_arena_external)
  ethosuc_arena_external_end = .;
} > ETHOSUC_ARENA

.ethosuc_fast (NOLOAD) : {
  ethosuc_fast_start = .;
  *(ethosuc_fast_sram)
  ethosuc_fast_end = .;
} > ETHOSUC_FAST

ASSERT(ethosuc_model_external_end > ethosuc_model_sram_start,
  "ethosuc: no model is in the sections of ethosuc.ld: compile with -DETHOSUC_LINKER_FRAGMENT")

ASSERT(ethosuc_model_sram_start == ethosuc_model_sram_end ||
       (ethosuc_model_sram_start >= ethosuc_sram_port_start &&
        ethosuc_model_sram_end <= ethosuc_sram_port_end),
  "ethosuc: a model compiled for Sram_Only lies outside the SRAM port: move ETHOSUC_MODEL")

ASSERT(ethosuc_model_sram_end == ethosuc_model_external_end ||
       (ethosuc_model_sram_end >= ethosuc_external_port_start &&
        ethosuc_model_external_end <= ethosuc_external_port_end),
  "ethosuc: a model lies outside the external port: move ETHOSUC_MODEL, or compile for Sram_Only")

ASSERT(ethosuc_arena_sram_start == ethosuc_arena_sram_end ||
       (ethosuc_arena_sram_start >= ethosuc_sram_port_start &&
        ethosuc_arena_sram_end <= ethosuc_sram_port_end),
  "ethosuc: an arena planned for SRAM lies outside the SRAM port: move ETHOSUC_ARENA")

ASSERT(ethosuc_arena_sram_end == ethosuc_arena_external_end ||
       (ethosuc_arena_sram_end >= ethosuc_external_port_start &&
        ethosuc_arena_external_end <= ethosuc_external_port_end),
  "ethosuc: an arena compiled for Dedicated_Sram lies outside the external port: move ETHOSUC_ARENA")

ASSERT(ethosuc_fast_start == ethosuc_fast_end ||
       (ethosuc_fast_start >= ethosuc_sram_port_start &&
        ethosuc_fast_end <= ethosuc_sram_port_end),
  "ethosuc: fast memory lies outside the SRAM port: move ETHOSUC_FAST")
