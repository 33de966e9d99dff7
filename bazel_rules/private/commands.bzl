"""Rules that run the command line: the tests, and `bazel run`."""

load(":providers.bzl", "EthosuModelInfo")
load(":toolchain.bzl", "PYTHON_FLAGS", "TOOLCHAIN", "VERIFY_TOOLCHAIN")

_TEMPLATE = {"_template": attr.label(default = ":command.sh.tpl", allow_single_file = True)}

def _quote(word):
    return "'" + word.replace("'", "'\\''") + "'"

def _runfile(file):
    return '"$root"/' + _quote(file.short_path)

def _script(ctx, toolchain_type, commands, runfiles):
    """Returns the DefaultInfo of a shell script in which `ethosuc` is the toolchain's."""
    toolchain = ctx.toolchains[toolchain_type]
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.expand_template(
        template = ctx.file._template,
        output = script,
        is_executable = True,
        substitutions = {
            "{workspace}": _quote(ctx.workspace_name),
            "{python}": _quote(toolchain.python.short_path),
            "{python_flags}": " ".join(PYTHON_FLAGS),
            "{launcher}": _quote(toolchain.launcher.short_path),
            "{site}": _quote(toolchain.site_short_path),
            "{commands}": "\n".join(commands),
        },
    )
    return DefaultInfo(executable = script, runfiles = runfiles.merge(ctx.runfiles(transitive_files = toolchain.files)))

# Under `bazel run`, paths are relative to where the user stands.
_COMMAND_LINE = ['cd "${BUILD_WORKING_DIRECTORY:-.}"', 'ethosuc "$@"']

def _ethosuc_binary_impl(ctx):
    return _script(ctx, TOOLCHAIN, _COMMAND_LINE, ctx.runfiles())

def _ethosuc_verify_binary_impl(ctx):
    return _script(ctx, VERIFY_TOOLCHAIN, _COMMAND_LINE, ctx.runfiles())

ethosuc_binary = rule(_ethosuc_binary_impl, attrs = _TEMPLATE, executable = True, toolchains = [TOOLCHAIN])
ethosuc_verify_binary = rule(_ethosuc_verify_binary_impl, attrs = _TEMPLATE, executable = True, toolchains = [VERIFY_TOOLCHAIN])

def _ethosu_model_test_impl(ctx):
    model = ctx.attr.model[EthosuModelInfo]
    if not model.tflite:
        fail("{} compares the compiled .tflite with its source. Add \"tflite\" to the model's emit.".format(ctx.label.name))
    commands = [
        'ethosuc verify {} {} "$@"'.format(_runfile(source), _runfile(model.tflite[name]))
        for name, source in model.source.items()
    ]
    return _script(ctx, VERIFY_TOOLCHAIN, commands, ctx.runfiles(model.source.values() + model.tflite.values()))

ethosu_model_test = rule(
    doc = "Simulates a compiled model and compares it with the reference interpreter. " +
          "`args` go to `ethosuc verify`.",
    implementation = _ethosu_model_test_impl,
    attrs = _TEMPLATE | {
        "model": attr.label(
            mandatory = True,
            providers = [EthosuModelInfo],
            doc = "An `ethosu_model`, or an `ethosu_bundle` to test each member.",
        ),
    },
    test = True,
    toolchains = [VERIFY_TOOLCHAIN],
)

_PLATFORMS = "//command_line_option:platforms"
_PORT = str(Label("//:port"))

def _to_board_impl(settings, attr):
    return {_PLATFORMS: [attr.platform] if attr.platform else settings[_PLATFORMS], _PORT: "simulator"}

_to_board = transition(implementation = _to_board_impl, inputs = [_PLATFORMS], outputs = [_PLATFORMS, _PORT])

def _ethosu_firmware_test_impl(ctx):
    words = [_quote(word) for word in ctx.attr.emulator] + [_runfile(ctx.executable.binary)]
    runfiles = ctx.runfiles([ctx.executable.binary]).merge(ctx.attr.binary[0][DefaultInfo].default_runfiles)
    return [
        _script(ctx, TOOLCHAIN, ['ethosuc simulate -- {} "$@"'.format(" ".join(words))], runfiles),
        OutputGroupInfo(binary = depset([ctx.executable.binary])),
    ]

ethosu_firmware_test = rule(
    doc = "Runs a program with the simulator as its NPU, on the host or in an emulator. " +
          "It passes if the program exits with 0.",
    implementation = _ethosu_firmware_test_impl,
    attrs = _TEMPLATE | {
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
    toolchains = [TOOLCHAIN],
)
