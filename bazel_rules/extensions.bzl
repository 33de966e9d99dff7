"""The module extension that makes a toolchain for each platform that has a Python."""

load("@platforms//host:constraints.bzl", "HOST_CONSTRAINTS")
load("//bazel_rules/private:platforms.bzl", "CPUS", "SYSTEMS", "constraints")
load("//bazel_rules/private:repositories.bzl", "client_python", "interpreter_in_archive", "python_archive", "toolchain_list", "wheels")

_python = tag_class(
    doc = "Gives the interpreter for execution platforms, as one of `urls`, `interpreter` and " +
          "`interpreter_path`. Only the root module's tags count, and for each platform the first.",
    attrs = {
        "urls": attr.string_list(doc = "An archive of Python 3.11 or later, such as python-build-standalone's."),
        "sha256": attr.string(doc = "The archive's SHA-256."),
        "strip_prefix": attr.string(default = "python", doc = "The archive's top folder."),
        "interpreter": attr.label(doc = "An interpreter that another module provides."),
        "files": attr.label_list(doc = "That interpreter's standard library, and whatever else it needs."),
        "interpreter_path": attr.string(doc = "The absolute path of an interpreter that is installed on the workers."),
        "version": attr.string(doc = "The version of `interpreter` or `interpreter_path`, such as `3.12`."),
        "installer": attr.label(
            doc = "A Python file whose pip installs the wheels, on the client. The default is the " +
                  "archive for the client, else the client's own Python.",
        ),
        "os": attr.string(
            values = [""] + SYSTEMS,
            doc = "The system it is for: `linux`, `macos` or `windows`. The default is the client's " +
                  "for an archive, and otherwise all.",
        ),
        "cpu": attr.string(values = [""] + CPUS, doc = "The CPU it is for: `x86_64` or `aarch64`. The default is as for `os`."),
    },
)

def _check(tag):
    if len([source for source in (tag.urls, tag.interpreter, tag.interpreter_path) if source]) != 1:
        fail("ethosu.python needs one of `urls`, `interpreter` and `interpreter_path`.")
    if tag.urls and not tag.sha256:
        fail("ethosu.python needs both `urls` and `sha256`.")
    if not tag.urls and not (tag.version.startswith("3.") and tag.version.split(".")[1].isdigit()):
        fail('ethosu.python needs the interpreter\'s `version`, such as "3.12", to choose wheels for it.')

def _client_platform(module_ctx):
    os = module_ctx.os.name.replace("mac os x", "macos").split(" ")[0]
    return os, {"amd64": "x86_64", "arm64": "aarch64"}.get(module_ctx.os.arch, module_ctx.os.arch)

def _tags_by_platform(module_ctx):
    """Returns the first tag for each (os, cpu) that has one."""
    client_os, client_cpu = _client_platform(module_ctx)
    tags = {}
    for tag in [tag for module in module_ctx.modules if module.is_root for tag in module.tags.python]:
        _check(tag)
        systems = [tag.os] if tag.os else [client_os] if tag.urls else SYSTEMS
        cpus = [tag.cpu] if tag.cpu else [client_cpu] if tag.urls else CPUS
        for platform in [(os, cpu) for os in systems for cpu in cpus]:
            tags.setdefault(platform, tag)
    return tags

def _toolchains(name, wheel_attributes, **toolchain_attributes):
    """Makes the repositories of wheels, and returns the lines of BUILD that declare their toolchains."""
    lines = []
    for lock in ("compiler", "verify"):
        repository = "ethosu_{}_{}".format(lock, name)
        wheels(name = repository, lock = Label("//:hermetic/{}.txt".format(lock)), **wheel_attributes)
        own = {"name": name + "." + lock, "packages": ["@{}//:packages".format(repository)], "verify": lock == "verify"}
        arguments = ["{} = {}".format(key, repr(value)) for key, value in (own | toolchain_attributes).items()]
        lines.append("ethosu_toolchain({})".format(", ".join(arguments)))
    return lines

def _archive_repository(os, cpu):
    return "ethosu_python_{}_{}".format(os, cpu)

def _pinned_toolchains(os, cpu, tag, installer):
    if tag.urls:
        archive = _archive_repository(os, cpu)
        python_archive(name = archive, urls = tag.urls, sha256 = tag.sha256, strip_prefix = tag.strip_prefix, os = os)
        python = {"interpreter": "@{}//:interpreter".format(archive), "files": ["@{}//:files".format(archive)]}
        version = {"version_file": "@{}//:version".format(archive)}
    else:
        python = {
            "interpreter": str(tag.interpreter) if tag.interpreter else None,
            "files": [str(label) for label in tag.files],
            "interpreter_path": tag.interpreter_path,
        }
        version = {"version": ".".join(tag.version.split(".")[:2])}
    return _toolchains(
        "{}_{}".format(os, cpu),
        {"os": os, "cpu": cpu, "installer": tag.installer or installer} | version,
        exec_compatible_with = constraints(os, cpu),
        **python
    )

def _ethosu_impl(module_ctx):
    tags, (client_os, client_cpu) = _tags_by_platform(module_ctx), _client_platform(module_ctx)
    client_tag = tags.get((client_os, client_cpu))
    installer = None
    if client_tag and client_tag.urls:
        installer = "@{}//:{}".format(_archive_repository(client_os, client_cpu), interpreter_in_archive(client_os))

    lines = ['load("@rules_ethosu//bazel_rules/private:toolchain.bzl", "ethosu_toolchain")']
    for (os, cpu), tag in tags.items():
        lines += _pinned_toolchains(os, cpu, tag, installer)
    if not client_tag:
        client_python(name = "ethosu_python_client")
        lines += _toolchains(
            "client",
            {},
            interpreter = "@ethosu_python_client//:interpreter",
            # A worker would run it with its own standard library, if it has one.
            client_only = True,
            exec_compatible_with = HOST_CONSTRAINTS,
        )
    toolchain_list(name = "ethosu_toolchains", build = "\n".join(lines))
    return module_ctx.extension_metadata(reproducible = True)

ethosu = module_extension(
    implementation = _ethosu_impl,
    tag_classes = {"python": _python},
    os_dependent = True,
    arch_dependent = True,
)
