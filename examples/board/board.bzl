"""How to build for QEMU's Cortex-M55 board with Debian's arm-none-eabi-gcc, and how to run it."""

load("@rules_cc//cc:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/toolchains:cc_toolchain.bzl", "cc_toolchain")

QEMU = ("qemu-system-arm -M mps3-an547 -display none -monitor none -serial none " +
        "-semihosting-config enable=on,target=native -kernel").split(" ")

_CPU = ["-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"]
_FLAGS = {
    "c-compile": _CPU + ["-Os", "-ffunction-sections", "-fdata-sections"],
    "c++-link-executable": _CPU + ["--specs=rdimon.specs", "-nostartfiles", "-Wl,--gc-sections"],
}
_TOOLS = ["ar", "cpp", "gcc", "gcov", "ld", "nm", "objdump", "strip"]

def _config_impl(ctx):
    flag_sets = [flag_set(actions = [action], flag_groups = [flag_group(flags = flags)]) for action, flags in _FLAGS.items()]
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = "arm-none-eabi",
        compiler = "gcc",
        target_system_name = "arm-none-eabi",
        target_cpu = "cortex-m55",
        target_libc = "newlib",
        cxx_builtin_include_directories = ["/usr/include/newlib", "/usr/lib/arm-none-eabi", "/usr/lib/gcc/arm-none-eabi"],
        tool_paths = [tool_path(name = tool, path = "/usr/bin/arm-none-eabi-" + tool) for tool in _TOOLS],
        features = [feature(name = "cortex_m55", enabled = True, flag_sets = flag_sets)],
    )

_config = rule(implementation = _config_impl)

def arm_gcc_toolchain(name):
    _config(name = name + "_config")
    native.filegroup(name = name + "_no_files")
    files = {kind + "_files": name + "_no_files" for kind in ["all", "compiler", "dwp", "linker", "objcopy", "strip"]}
    cc_toolchain(name = name + "_cc", toolchain_config = name + "_config", **files)
    native.toolchain(
        name = name,
        target_compatible_with = ["@platforms//cpu:armv8-m", "@platforms//os:none"],
        toolchain = name + "_cc",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
    )
