"""The repositories behind the toolchains. Bazel fetches only those that a build comes to use."""

_PYTHON_BUILD = """\
package(default_visibility = ["//visibility:public"])

alias(name = "interpreter", actual = "{interpreter}")

filegroup(name = "files", srcs = glob({included}, exclude = {excluded}, allow_empty = True))
"""

# The interpreter rewrites its own bytecode, and runfiles cannot have spaces in their names.
# The rest is never used, and every sandbox would have to be filled with it.
_UNUSED_IN_ARCHIVES = ["**/__pycache__/**", "**/* *", "**/* */**", "**/*.a", "**/*.pdb"] + [
    "python/" + folder + "/**"
    for folder in ["include", "share", "tcl", "lib/tcl*", "lib/tk*", "**/config-3*", "**/ensurepip", "**/idlelib", "**/site-packages", "**/test"]
]

_WHEELS_BUILD = """\
filegroup(
    name = "packages",
    srcs = glob(["site-packages/**"], exclude = ["**/__pycache__/**", "**/* *", "**/* */**"]),
    visibility = ["//visibility:public"],
)
"""

# Prints the real executable, since what is on PATH may be a shim or a virtual environment's.
_PROBE = "import os, sys; assert sys.version_info >= (3, 11); print(os.path.realpath(sys._base_executable))"
_USUAL_NAMES = ["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"]

def interpreter_in_archive(os):
    """Returns where the repository of an archive for that system has its interpreter."""
    return "python/python.exe" if os == "windows" else "python/bin/python3"

def _find_client_python(ctx):
    """Returns the `command` that has the user's pip, and the `executable` behind it."""
    chosen = ctx.getenv("ETHOSU_PYTHON")
    for name in [chosen] if chosen else _USUAL_NAMES:
        command = name if "/" in name or "\\" in name else ctx.which(name)
        result = ctx.execute([command, "-I", "-Xutf8", "-c", _PROBE]) if command else None
        if result and result.return_code == 0:
            executable = ctx.path(result.stdout.strip())
            ctx.watch(executable)
            return struct(command = command, executable = executable)
    fail(
        "rules_ethosu needs Python 3.11 or later, and {}. ".format(
            "ETHOSU_PYTHON={} is not one".format(chosen) if chosen else "found none on PATH",
        ) + "Pass --repo_env=ETHOSU_PYTHON=/path/to/python3, or pin one with the ethosu.python tag.",
    )

def _client_python_impl(ctx):
    executable = _find_client_python(ctx).executable
    if ctx.os.name.startswith("windows"):
        # Bazel would copy a file, away from its DLLs. It does link a folder.
        ctx.symlink(executable.dirname, "python")
        interpreter = "python/" + executable.basename
    else:
        interpreter = "python/bin/python3"
        ctx.symlink(executable, interpreter)
    ctx.file("BUILD.bazel", _PYTHON_BUILD.format(interpreter = interpreter, included = [], excluded = []))

client_python = repository_rule(doc = "A link to the Python that is installed on the client.", implementation = _client_python_impl)

def _version_in_archive(ctx):
    """Reads the version from the names of files, since the interpreter may be for another machine."""
    for minor in range(11, 40):
        if any([ctx.path(file.format(minor)).exists for file in ("python/lib/python3.{}/os.py", "python/python3{}.dll")]):
            return "3.{}".format(minor)
    fail("{} holds no Python 3.11 or later under '{}'. Check the tag's strip_prefix.".format(ctx.attr.urls[0], ctx.attr.strip_prefix))

def _python_archive_impl(ctx):
    ctx.download_and_extract(ctx.attr.urls, "python", ctx.attr.sha256, stripPrefix = ctx.attr.strip_prefix)
    ctx.file("version", _version_in_archive(ctx))
    interpreter = interpreter_in_archive(ctx.attr.os)
    ctx.file("BUILD.bazel", _PYTHON_BUILD.format(interpreter = interpreter, included = ["python/**"], excluded = _UNUSED_IN_ARCHIVES))

python_archive = repository_rule(
    doc = "A pinned Python, for any platform.",
    implementation = _python_archive_impl,
    attrs = {
        "urls": attr.string_list(mandatory = True),
        "sha256": attr.string(mandatory = True),
        "strip_prefix": attr.string(),
        "os": attr.string(mandatory = True),
    },
)

def _wheels_impl(ctx):
    script, lock = ctx.path(ctx.attr._script), ctx.path(ctx.attr.lock)
    ctx.watch(script)
    ctx.watch(lock)
    version = ctx.read(ctx.attr.version_file) if ctx.attr.version_file else ctx.attr.version
    python = ctx.path(ctx.attr.installer) if ctx.attr.installer else _find_client_python(ctx).command
    ctx.report_progress("Installing wheels")
    other_python = [ctx.attr.os, ctx.attr.cpu, version] if version else []
    result = ctx.execute([python, "-I", "-B", "-Xutf8", script, lock, "site-packages"] + other_python, timeout = 1800)
    if result.return_code:
        fail(result.stderr)
    ctx.file("BUILD.bazel", _WHEELS_BUILD)

wheels = repository_rule(
    doc = "Hash-locked wheels, for the Python of the given platform and version or else for the client's.",
    implementation = _wheels_impl,
    attrs = {
        "lock": attr.label(mandatory = True, doc = "A pip requirements file with hashes."),
        "installer": attr.label(doc = "A Python with pip that runs on the client. The default is the client's own."),
        "os": attr.string(),
        "cpu": attr.string(),
        "version": attr.string(),
        "version_file": attr.label(doc = "In place of `version`, a file that holds it."),
        "_script": attr.label(default = "//:hermetic/install.py"),
    },
)

toolchain_list = repository_rule(
    doc = "Declares the toolchains, which names their repositories without fetching them.",
    implementation = lambda ctx: ctx.file("BUILD.bazel", ctx.attr.build),
    attrs = {"build": attr.string(mandatory = True)},
)
