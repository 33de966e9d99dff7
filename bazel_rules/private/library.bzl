"""The macros that make a model into a C library."""

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":compile.bzl", "ethosu_compile")
load(":names.bzl", "c_identifier", "is_device")
load(":options.bzl", "LISTS", "OPTION_ATTRS", "SWITCHES", "TARGET_ATTRS")
load(":providers.bzl", "EthosuModelInfo")

# Attributes of every rule that the targets behind a macro must share with the visible one.
_SHARED = ["compatible_with", "exec_properties", "features", "target_compatible_with", "testonly"]

def _library_impl(ctx):
    compiled = ctx.attr.compiled
    providers = [compiled[EthosuModelInfo], compiled[OutputGroupInfo]]
    providers.append(DefaultInfo(files = depset(ctx.files.compiled + ctx.files.deps)))
    return providers + [library[CcInfo] for library in ctx.attr.deps]

# One label then serves both as a C library and as the model.
_ethosu_library = rule(
    implementation = _library_impl,
    attrs = {
        "compiled": attr.label(providers = [EthosuModelInfo]),
        "deps": attr.label_list(providers = [CcInfo]),
    },
)

def _compile_attributes(kwargs):
    """Takes the compiler's attributes out of `kwargs`, in the types that the rule has."""
    if "accelerator_config" in kwargs:
        kwargs["accelerator"] = kwargs.pop("accelerator_config")
    board = kwargs.get("board")
    if type(board) == "Label" or (type(board) == "string" and any([mark in board for mark in (".", ":", "/")])):
        kwargs["board_file"] = kwargs.pop("board")
    attributes = {}
    for name in [name for name in TARGET_ATTRS | OPTION_ATTRS if name in kwargs]:
        value = kwargs.pop(name)
        if type(value) == "int" and name not in SWITCHES:
            value = str(value)
        elif type(value) == "string" and name in LISTS:
            value = value.split(",")
        elif name == "cpu_ops" and value == []:
            value = ["none"]
        attributes[name] = value
    return attributes

def _library(name, models, target, c_name, defines, copts, deps, kwargs):
    if is_device(name):
        fail("Windows reserves the name '{0}', and could not make {0}.h. Give the target another name.".format(name))
    attributes = _compile_attributes(kwargs)
    hidden = {key: kwargs[key] for key in _SHARED if key in kwargs}
    hidden |= {"tags": depset(kwargs.get("tags", []) + ["manual"]).to_list(), "visibility": ["//visibility:private"]}
    ethosu_compile(
        name = name + ".compile",
        library = name,
        c_name = c_name or c_identifier(name),
        target = target,
        **(models | attributes | hidden)
    )
    emit = attributes.get("emit")
    has_c = type(emit) != "list" or not emit or "c" in emit
    if has_c:
        for group in ("c_headers", "c_sources", "_package_header"):
            native.filegroup(name = name + "." + group, srcs = [name + ".compile"], output_group = group, **hidden)
        cc_library(name = name + ".header", hdrs = [name + "._package_header"], **hidden)

        # TFLite Micro calls the driver itself, and needs no port.
        runtime = "//:runtime_headers" if attributes.get("runtime") == "tflm" else "//:runtime"
        cc_library(
            name = name + ".cc",
            srcs = [name + ".c_sources"],
            hdrs = [name + ".c_headers"],
            copts = copts,
            defines = defines,
            linkstatic = True,
            strip_include_prefix = name + ".ethosu",
            deps = deps + [name + ".header", Label(runtime)],
            **hidden
        )
    _ethosu_library(name = name, compiled = name + ".compile", deps = [name + ".cc"] if has_c else [], **kwargs)

def ethosu_model(name, src, target = None, c_name = None, defines = [], copts = [], deps = [], **kwargs):
    """Compiles a model into a C library, for the `deps` of a `cc_binary`.

    Args:
      name: The library. Its header is `<package>/<name>.h`, or just `<c_name>.h`.
      src: The `.tflite` or `.tosa` model. It may be generated.
      target: An `ethosu_target`. Target attributes given here override its own.
      c_name: The prefix of C symbols, as `--name`. The default is `name` as a C identifier.
      defines: C macros for the library and all that depends on it, such as `ETHOSUC_ALIGNMENT=64`.
      copts: Flags for compiling the generated C.
      deps: C libraries that it needs, such as the code of custom operators.
      **kwargs: Target attributes, option attributes, and those of every rule, such as `visibility`.
    """
    _library(name, {"src": src}, target, c_name, defines, copts, deps, kwargs)

def ethosu_bundle(name, srcs, target = None, c_name = None, defines = [], copts = [], deps = [], **kwargs):
    """Compiles several models into one C library, in which they share an arena.

    Args:
      name: The library. Its header, `<package>/<name>.h`, includes each member's.
      srcs: A list of models, each named after its file, or a dict from C names to models.
      target: As for `ethosu_model`.
      c_name: As for `ethosu_model`.
      defines: As for `ethosu_model`.
      copts: As for `ethosu_model`.
      deps: As for `ethosu_model`.
      **kwargs: As for `ethosu_model`. Options apply to every member.
    """
    members = {src: key for key, src in srcs.items()} if type(srcs) == "dict" else {src: "" for src in srcs}
    if not srcs or len(members) != len(srcs):
        fail("The srcs of {} must be one model or more, each given once.".format(name))
    _library(name, {"members": members}, target, c_name, defines, copts, deps, kwargs)
