"""Rules that run the command line: the tests, and `bazel run`."""

load(":platforms.bzl", "NATIVE_TOOLCHAIN")
load(":providers.bzl", "EthosuModelInfo")
load(":script.bzl", "SCRIPT_ATTRS", "script")
load(":toolchain.bzl", "TOOLCHAIN", "VERIFY_TOOLCHAIN", "toolchain_of", "wants")

def _command_line(ctx, toolchain):
    return script(ctx, toolchain, [], ctx.runfiles(transitive_files = toolchain.all_files))

def _command_line_rule(toolchain_type):
    return rule(
        implementation = lambda ctx: _command_line(ctx, toolchain_of(ctx, toolchain_type)),
        attrs = SCRIPT_ATTRS,
        executable = True,
        toolchains = wants(toolchain_type),
    )

ethosuc_binary = _command_line_rule(TOOLCHAIN)
ethosuc_verify_binary = _command_line_rule(VERIFY_TOOLCHAIN)

def _test(ctx, toolchain, commands, runfiles):
    return [script(ctx, toolchain, commands, runfiles), testing.ExecutionInfo(toolchain.execution_requirements)]

def _ethosu_model_test_impl(ctx):
    model = ctx.attr.model[EthosuModelInfo]
    if not model.tflite:
        fail("{} compares the compiled .tflite with its source. Add \"tflite\" to the model's emit.".format(ctx.label.name))
    commands = [["verify", source, model.tflite[name]] for name, source in model.source.items()]
    toolchain = toolchain_of(ctx.exec_groups["test"], VERIFY_TOOLCHAIN)
    runfiles = ctx.runfiles(model.source.values() + model.tflite.values(), transitive_files = toolchain.all_files)
    return _test(ctx, toolchain, commands, runfiles)

ethosu_model_test = rule(
    doc = "Simulates a compiled model and compares it with the reference interpreter. " +
          "`args` go to `ethosuc verify`.",
    implementation = _ethosu_model_test_impl,
    attrs = SCRIPT_ATTRS | {
        "model": attr.label(
            mandatory = True,
            providers = [EthosuModelInfo],
            doc = "An `ethosu_model`, or an `ethosu_bundle` to test each member.",
        ),
    },
    test = True,
    # A test needs the toolchain of the platform that it runs on, not of the one that builds it.
    exec_groups = {"test": exec_group(toolchains = wants(VERIFY_TOOLCHAIN))},
)

_PLATFORMS = "//command_line_option:platforms"
_PORT = str(Label("//:port"))

def _to_board_impl(settings, attr):
    return {_PLATFORMS: [attr.platform] if attr.platform else settings[_PLATFORMS], _PORT: "simulator"}

_to_board = transition(implementation = _to_board_impl, inputs = [_PLATFORMS], outputs = [_PLATFORMS, _PORT])

def _ethosu_firmware_test_impl(ctx):
    command = ["simulate", "--"] + ctx.attr.emulator + [ctx.executable.binary]
    toolchain = toolchain_of(ctx.exec_groups["test"])
    runfiles = ctx.runfiles([ctx.executable.binary], transitive_files = toolchain.files)
    runfiles = runfiles.merge(ctx.attr.binary[0][DefaultInfo].default_runfiles)
    return _test(ctx, toolchain, [command], runfiles) + [OutputGroupInfo(binary = depset([ctx.executable.binary]))]

ethosu_firmware_test = rule(
    doc = "Runs a program with the simulator as its NPU, on the host or in an emulator. " +
          "It passes if the program exits with 0.",
    implementation = _ethosu_firmware_test_impl,
    attrs = SCRIPT_ATTRS | {
        "binary": attr.label(
            mandatory = True,
            executable = True,
            cfg = _to_board,
            doc = "A `cc_binary` that links models. It is built with the simulator port.",
        ),
        "platform": attr.label(doc = "The platform to build it for. The default is the test's own."),
        "emulator": attr.string_list(doc = "The command that runs it, up to the binary's path."),
    },
    test = True,
    # Bazel picks the platform with the most of these, and so one that can run the program.
    exec_groups = {"test": exec_group(toolchains = wants(TOOLCHAIN) + wants(NATIVE_TOOLCHAIN))},
)
