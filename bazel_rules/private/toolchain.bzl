"""The compiler as a toolchain: an interpreter, locked wheels and our sources."""

TOOLCHAIN = Label("//bazel_rules:toolchain_type")
VERIFY_TOOLCHAIN = Label("//bazel_rules:verify_toolchain_type")

# No environment, no site-packages, no bytecode written, no locale.
PYTHON_FLAGS = ["-I", "-S", "-B", "-Xutf8"]

def _ethosu_toolchain_impl(ctx):
    own = [ctx.file.python, ctx.file._launcher]
    return platform_common.ToolchainInfo(
        python = ctx.file.python,
        launcher = ctx.file._launcher,
        site_path = ctx.label.workspace_root + "/site",
        site_short_path = "../{}/site".format(ctx.label.repo_name),
        files = depset(own + ctx.files.files + ctx.files._sources),
    )

ethosu_toolchain = rule(
    implementation = _ethosu_toolchain_impl,
    attrs = {
        "python": attr.label(mandatory = True, allow_single_file = True, doc = "The interpreter."),
        "files": attr.label_list(allow_files = True, doc = "Its library, and the wheels in `site`."),
        "_launcher": attr.label(default = "//:hermetic/launch.py", allow_single_file = True),
        "_sources": attr.label(default = "//:compiler_sources"),
    },
)
