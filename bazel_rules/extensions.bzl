"""The module extension that sets up the compiler's Python."""

load("//bazel_rules/private:repository.bzl", "python_environment")

_python = tag_class(
    doc = "Pins the interpreter, in place of the host's. Only the root module's tags count, and " +
          "of those the first that fits the host.",
    attrs = {
        "urls": attr.string_list(
            mandatory = True,
            doc = "An archive of Python 3.11 or later with pip, such as python-build-standalone's.",
        ),
        "sha256": attr.string(mandatory = True, doc = "The archive's SHA-256."),
        "strip_prefix": attr.string(default = "python", doc = "The archive's top folder."),
        "os": attr.string(doc = "The host it is for: `linux`, `macos` or `windows`. Any by default."),
        "cpu": attr.string(doc = "The host's CPU: `x86_64` or `aarch64`. Any by default."),
    },
)

def _pinned_archive(module_ctx):
    tags = [tag for module in module_ctx.modules if module.is_root for tag in module.tags.python]
    os = module_ctx.os.name.replace("mac os x", "macos").split(" ")[0]
    cpu = {"amd64": "x86_64", "arm64": "aarch64"}.get(module_ctx.os.arch, module_ctx.os.arch)
    for tag in tags:
        if not tag.urls or not tag.sha256:
            fail("ethosu.python needs both `urls` and `sha256`.")
        if tag.os in ("", os) and tag.cpu in ("", cpu):
            return {"urls": tag.urls, "sha256": tag.sha256, "strip_prefix": tag.strip_prefix}
    if tags:
        fail('No ethosu.python tag fits this host. Add one with os = "{}", cpu = "{}".'.format(os, cpu))
    return {}

def _ethosu_impl(module_ctx):
    archive = _pinned_archive(module_ctx)
    python_environment(name = "ethosu_compiler", lock = Label("//:hermetic/compiler.txt"), **archive)
    python_environment(name = "ethosu_verify", lock = Label("//:hermetic/verify.txt"), **archive)
    return module_ctx.extension_metadata(reproducible = True)

ethosu = module_extension(
    implementation = _ethosu_impl,
    tag_classes = {"python": _python},
    os_dependent = True,
    arch_dependent = True,
)
