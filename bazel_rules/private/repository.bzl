"""A repository that holds an interpreter and hash-locked wheels."""

_BUILD = """\
load("{rule}", "ethosu_toolchain")

ethosu_toolchain(
    name = "toolchain",
    files = glob(
        ["python/**", "site/**"],
        # The interpreter rewrites its own bytecode, and runfiles cannot have spaces in their names.
        exclude = ["python/**/__pycache__/**", "python/share/**", "**/* *", "**/* */**"],
    ),
    python = "{python}",
    visibility = ["//visibility:public"],
)
"""

# Prints the real executable, since what is on PATH may be a shim that needs a shell.
_PROBE = "import os, sys; assert sys.version_info >= (3, 11); print(os.path.realpath(sys.executable))"
_USUAL_NAMES = ["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"]

def _link_host_python(ctx, python):
    """Links the host's interpreter into the repository, and returns the command that has its pip."""
    chosen = ctx.getenv("ETHOSU_PYTHON")
    for name in [chosen] if chosen else _USUAL_NAMES:
        command = name if "/" in name or "\\" in name else ctx.which(name)
        result = ctx.execute([command, "-I", "-c", _PROBE]) if command else None
        if result and result.return_code == 0:
            ctx.watch(result.stdout.strip())
            ctx.symlink(result.stdout.strip(), python)
            return command
    fail(
        "rules_ethosu needs Python 3.11 or later, and {}. ".format(
            "ETHOSU_PYTHON={} is not one".format(chosen) if chosen else "found none on PATH",
        ) + "Pass --repo_env=ETHOSU_PYTHON=/path/to/python3, or pin one with the ethosu.python tag.",
    )

def _python_environment_impl(ctx):
    installer, lock = ctx.path(ctx.attr._installer), ctx.path(ctx.attr.lock)
    ctx.watch(installer)
    ctx.watch(lock)
    python = "python/python.exe" if ctx.os.name.startswith("windows") else "python/bin/python3"
    if ctx.attr.urls:
        ctx.download_and_extract(ctx.attr.urls, "python", ctx.attr.sha256, stripPrefix = ctx.attr.strip_prefix)
        command = ctx.path(python)
    else:
        command = _link_host_python(ctx, python)
    ctx.report_progress("Installing wheels")
    result = ctx.execute([command, "-I", "-B", installer, lock, "site"], timeout = 1800)
    if result.return_code:
        fail(result.stderr)
    ctx.file("BUILD.bazel", _BUILD.format(rule = Label(":toolchain.bzl"), python = python))

python_environment = repository_rule(
    implementation = _python_environment_impl,
    attrs = {
        "lock": attr.label(mandatory = True, doc = "A pip requirements file with hashes."),
        "urls": attr.string_list(doc = "An interpreter's archive. Without one, the host's serves."),
        "sha256": attr.string(doc = "The archive's SHA-256."),
        "strip_prefix": attr.string(doc = "The archive's top folder."),
        "_installer": attr.label(default = "//:hermetic/install.py"),
    },
)
