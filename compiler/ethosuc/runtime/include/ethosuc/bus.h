/* Which of the NPU's two ports Arm's driver uses for each region.
 *
 * The driver has four settings, whose defaults lie in a private header. Where the firmware defines
 * one, that is its value. Otherwise it is taken to be the default.
 */
#ifndef ETHOSUC_BUS_H
#define ETHOSUC_BUS_H

#ifdef NPU_QCONFIG
#define ETHOSUC_QCONFIG(otherwise) (NPU_QCONFIG)
#else
#define ETHOSUC_QCONFIG(otherwise) (otherwise)
#endif
#ifdef NPU_REGIONCFG_0
#define ETHOSUC_REGIONCFG_0(otherwise) (NPU_REGIONCFG_0)
#else
#define ETHOSUC_REGIONCFG_0(otherwise) (otherwise)
#endif
#ifdef NPU_REGIONCFG_1
#define ETHOSUC_REGIONCFG_1(otherwise) (NPU_REGIONCFG_1)
#else
#define ETHOSUC_REGIONCFG_1(otherwise) (otherwise)
#endif
#ifdef NPU_REGIONCFG_2
#define ETHOSUC_REGIONCFG_2(otherwise) (NPU_REGIONCFG_2)
#else
#define ETHOSUC_REGIONCFG_2(otherwise) (otherwise)
#endif

/* All four in a byte, two bits each: the firmware's where it defines them, and otherwise these. */
#define ETHOSUC_SETTINGS(commands, weights, arena, fast)                                           \
  (ETHOSUC_QCONFIG(commands) | ETHOSUC_REGIONCFG_0(weights) << 2 | ETHOSUC_REGIONCFG_1(arena) << 4 | \
   ETHOSUC_REGIONCFG_2(fast) << 6)

/* What the driver of an NPU uses when left to itself. */
#define ETHOSUC_DRIVER_SETTINGS(npu) ETHOSUC_SETTINGS(2, 3, (npu) / 10000 == 65 ? 2 : 0, 1)

/* The values 0 and 1 choose port 0, and 2 and 3 port 1. A U85's driver can be told otherwise. */
#if defined(NPU_MEM_ATTR_0) && NPU_MEM_ATTR_0 & 4
#define ETHOSUC_PORT_OF_0 1
#else
#define ETHOSUC_PORT_OF_0 0
#endif
#if defined(NPU_MEM_ATTR_1) && NPU_MEM_ATTR_1 & 4
#define ETHOSUC_PORT_OF_1 1
#else
#define ETHOSUC_PORT_OF_1 0
#endif
#if defined(NPU_MEM_ATTR_2) && !(NPU_MEM_ATTR_2 & 4)
#define ETHOSUC_PORT_OF_2 0
#else
#define ETHOSUC_PORT_OF_2 1
#endif
#if defined(NPU_MEM_ATTR_3) && !(NPU_MEM_ATTR_3 & 4)
#define ETHOSUC_PORT_OF_3 0
#else
#define ETHOSUC_PORT_OF_3 1
#endif
#define ETHOSUC_PORT_OF(setting)                                                                  \
  ((ETHOSUC_PORT_OF_0 | ETHOSUC_PORT_OF_1 << 1 | ETHOSUC_PORT_OF_2 << 2 | ETHOSUC_PORT_OF_3 << 3) >> \
       (setting) & 1)

/* Firmware that has its own ethosu_config_select answers for the ports itself. */
#ifdef ETHOSUC_DRIVER_SELECTS_PORTS
#define ETHOSUC_CHECKS_PORTS 0
#else
#define ETHOSUC_CHECKS_PORTS 1
#endif

#define ETHOSUC_MISSES_PORT(setting, port) (ETHOSUC_CHECKS_PORTS && ETHOSUC_PORT_OF(setting) != (port))

/* A model whose settings are not the driver's refers to this, so that the firmware links only with
 * something that supplies them: ports/config_select.c, or the simulator. */
#ifdef __cplusplus
extern "C" const char ethosuc_needs_config_select_c_or_npu_macros;
#else
extern const char ethosuc_needs_config_select_c_or_npu_macros;
#endif

#define ETHOSUC_NEEDS_OTHER_SETTINGS(npu, settings) \
  (ETHOSUC_CHECKS_PORTS && (settings) != ETHOSUC_DRIVER_SETTINGS(npu))

#define ETHOSUC_SETTINGS_SUPPLIER(npu, settings) \
  (ETHOSUC_NEEDS_OTHER_SETTINGS(npu, settings) ? &ethosuc_needs_config_select_c_or_npu_macros : NULL)

#endif
