"""The compiler as a toolchain: an interpreter, the packages that it needs, and our sources."""

TOOLCHAIN = Label("//bazel_rules:toolchain_type")
VERIFY_TOOLCHAIN = Label("//bazel_rules:verify_toolchain_type")

# No environment, no site-packages, no bytecode written, no locale.
PYTHON_FLAGS = ["-I", "-S", "-B", "-Xutf8"]

_PACKAGES_FOLDER = "/site-packages/"
_NO_TOOLCHAIN = """No Python for ethosuc fits an execution platform. The client's own fits only the client.
Give one for your workers in MODULE.bazel, as in:
  ethosu = use_extension("@rules_ethosu//bazel_rules:extensions.bzl", "ethosu")
  ethosu.python(urls = [URL], sha256 = SHA256, os = "linux", cpu = "x86_64")"""

def wants(toolchain_type):
    """Returns a rule's `toolchains`. The type is optional, so that `toolchain_of` can say what to do."""
    return [config_common.toolchain_type(toolchain_type, mandatory = False)]

def toolchain_of(ctx, toolchain_type = TOOLCHAIN):
    """Returns the ToolchainInfo of a rule's context or execution group."""
    return ctx.toolchains[toolchain_type] or fail(_NO_TOOLCHAIN)

def run_python(ctx, toolchain_info, arguments, execution_requirements = {}, **kwargs):
    """Adds an action that runs a toolchain's interpreter, where that can run."""
    ctx.actions.run(
        executable = toolchain_info.python,
        arguments = PYTHON_FLAGS + arguments,
        execution_requirements = toolchain_info.execution_requirements | execution_requirements,
        **kwargs
    )

def _package_folder(path):
    above, folder, _ = path.partition(_PACKAGES_FOLDER)
    return above + folder.removesuffix("/")

def package_folders(paths):
    """Returns the folders that Python must search for the packages with these files."""
    return depset([_package_folder(path) for path in paths]).to_list()

def launch(ctx, toolchain, entry):
    """Returns the arguments with which `run_python` starts a module of ethosuc.cli, given `files`."""
    args = ctx.actions.args().add(toolchain.launcher).add(toolchain.bytecode)
    return args.add_all(package_folders([file.path for file in toolchain.packages])).add("--", entry)

def _package_files(targets):
    """Returns the files of filegroups, and those of `py_library` targets."""
    sets = [files for target in targets for files in (target.files, target.default_runfiles.files)]
    return [file for file in depset(transitive = sets).to_list() if _PACKAGES_FOLDER in file.path]

def _environment_impl(ctx):
    if bool(ctx.file.interpreter) == bool(ctx.attr.interpreter_path):
        fail("An ethosu_toolchain needs one of `interpreter` and `interpreter_path`.")
    packages = _package_files(ctx.attr.packages)
    if not packages:
        fail("`packages` has no files in a folder named site-packages. It must hold numpy, flatbuffers and click.")
    interpreter = depset(ctx.files.interpreter + ctx.files.files + [ctx.file._launcher])
    sources = [file for file in ctx.files._sources + packages if file.extension == "py"]
    data = [file for file in ctx.files._sources + packages if file.extension != "py" and ".dist-info/" not in file.path]
    bytecode = ctx.actions.declare_file(ctx.label.name + ".bytecode")
    everything = depset(ctx.files._sources + packages, transitive = [interpreter])
    toolchain = platform_common.ToolchainInfo(
        python = ctx.file.interpreter or ctx.attr.interpreter_path,
        launcher = ctx.file._launcher,
        bytecode = bytecode,
        # One file stands for each folder of packages.
        packages = {_package_folder(file.path): file for file in packages}.values(),
        # `files` has no sources. Only `verify`, for its second Python, and the cache's key need those.
        files = depset([bytecode] + data, transitive = [interpreter]),
        all_files = depset([bytecode], transitive = [everything]),
        is_windows = ctx.target_platform_has_constraint(ctx.attr._windows[platform_common.ConstraintValueInfo]),
        execution_requirements = {"no-remote-exec": "1"} if ctx.attr.client_only else {},
    )

    # The interpreter that will read the bytecode makes it, since each version has its own.
    args = ctx.actions.args().use_param_file("@%s", use_always = True).set_param_file_format("multiline")
    args.add("--output", bytecode).add_all("--sources", sources)
    args.add_all("--packages", package_folders([file.path for file in toolchain.packages]))
    run_python(
        ctx,
        toolchain,
        [ctx.file._bytecode_maker.path, args],
        inputs = depset([ctx.file._bytecode_maker], transitive = [everything]),
        outputs = [bytecode],
        mnemonic = "EthosuBytecode",
        progress_message = "Compiling ethosuc's Python to bytecode",
    )
    return toolchain

# ethosu_firmware_test sets this flag, and would otherwise get bytecode and workers of its own.
_PORT = str(Label("//:port"))
_any_port = transition(implementation = lambda _settings, _attr: {_PORT: "auto"}, inputs = [], outputs = [_PORT])

_environment = rule(
    implementation = _environment_impl,
    cfg = _any_port,
    attrs = {
        "interpreter": attr.label(allow_single_file = True),
        "interpreter_path": attr.string(),
        "files": attr.label_list(allow_files = True),
        "packages": attr.label_list(allow_files = True),
        "client_only": attr.bool(),
        "_bytecode_maker": attr.label(default = "//:hermetic/bytecode.py", allow_single_file = True),
        "_launcher": attr.label(default = "//:hermetic/launch.py", allow_single_file = True),
        "_sources": attr.label(default = "//:compiler_sources"),
        "_windows": attr.label(default = "@platforms//os:windows"),
    },
)

# In the execution configuration, one environment serves every board and compilation mode.
_for_execution = rule(
    implementation = lambda ctx: ctx.attr.environment[platform_common.ToolchainInfo],
    attrs = {"environment": attr.label(cfg = "exec")},
)

def ethosu_toolchain(name, packages, exec_compatible_with, interpreter = None, files = [], interpreter_path = "", client_only = False, verify = False):
    """Declares a toolchain on a Python and packages of your own, for `register_toolchains`.

    Args:
      name: The toolchain.
      packages: numpy, flatbuffers and click, as targets whose files lie in `site-packages` folders. rules_python's do.
      exec_compatible_with: The constraints of the execution platforms that it runs on.
      interpreter: The executable of Python 3.11 or later.
      files: The interpreter's standard library, and whatever else it needs.
      interpreter_path: In place of `interpreter`, the absolute path of one that is installed on those platforms.
      client_only: Keeps its actions and tests from running remotely. They are still cached.
      verify: Makes it the toolchain of `ethosu_model_test`. `packages` must then have the `verify` extra's too.
    """
    _environment(
        name = name + ".environment",
        interpreter = interpreter,
        interpreter_path = interpreter_path,
        files = files,
        packages = packages,
        client_only = client_only,
        exec_compatible_with = exec_compatible_with,
        tags = ["manual"],
    )
    _for_execution(name = name + ".info", environment = name + ".environment", tags = ["manual"])
    native.toolchain(
        name = name,
        exec_compatible_with = exec_compatible_with,
        toolchain = name + ".info",
        toolchain_type = VERIFY_TOOLCHAIN if verify else TOOLCHAIN,
    )
