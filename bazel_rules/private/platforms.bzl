"""The execution platforms that the locks in hermetic/ have wheels for: each system on each CPU."""

SYSTEMS = ["linux", "macos", "windows"]
CPUS = ["x86_64", "aarch64"]

# An execution platform has a toolchain of this type if it can run programs for the target platform.
NATIVE_TOOLCHAIN = Label("//bazel_rules/private:native_toolchain_type")

def constraints(os, cpu):
    """Returns the constraints of a platform."""
    return ["@platforms//os:" + os, "@platforms//cpu:" + cpu]

_empty_toolchain = rule(implementation = lambda _ctx: platform_common.ToolchainInfo())

def native_toolchains(name):
    """Declares the type NATIVE_TOOLCHAIN, and its toolchain for each platform."""
    native.toolchain_type(name = name + "_type", visibility = ["//visibility:public"])
    _empty_toolchain(name = name, visibility = ["//visibility:public"])
    for os, cpu in [(os, cpu) for os in SYSTEMS for cpu in CPUS]:
        native.toolchain(
            name = "{}_{}_{}".format(name, os, cpu),
            exec_compatible_with = constraints(os, cpu),
            target_compatible_with = constraints(os, cpu),
            toolchain = name,
            toolchain_type = name + "_type",
        )
