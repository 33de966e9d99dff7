"""The one action that runs the compiler."""

load(":names.bzl", "c_identifier")
load(":options.bzl", "DEFAULT_FORMATS", "EXTENSIONS", "OPTION_ATTRS", "TARGET_ATTRS")
load(":providers.bzl", "EthosuModelInfo", "EthosuTargetInfo")
load(":target.bzl", "resolve_target")
load(":toolchain.bzl", "TOOLCHAIN", "launch", "run_python", "toolchain_of", "wants")

_WORKER = {
    "requires-worker-protocol": "json",
    "supports-path-mapping": "1",
    "supports-workers": "1",
    "worker-key-mnemonic": "Ethosu",
}

def _dirname(file):
    return file.dirname

def _sources(ctx):
    """Returns each model's File by its C name."""
    if ctx.file.src:
        return {ctx.attr.c_name: ctx.file.src}
    sources = {}
    for target, given_name in ctx.attr.members.items():
        for file in target.files.to_list():
            name = given_name or c_identifier(file.basename.removesuffix("." + file.extension))
            if name.lower() in [taken.lower() for taken in sources.keys() + [ctx.attr.c_name]]:
                fail("The bundle uses the name '{}' twice. Give srcs as a dict from names to models.".format(name))
            sources[name] = file
    return sources

def _board_files(target):
    return [board for board in [target.settings["board"]] if type(board) == "File"]

def _arguments(ctx, target, sources, output):
    args = ctx.actions.args().use_param_file("@%s", use_always = True).set_param_file_format("multiline")
    args.add_all(["compile" if ctx.file.src else "bundle", "--no-cache", "--quiet"])
    for name, file in sources.items():
        args.add(file, format = "./%s" if ctx.file.src else name + "=%s")
    args.add_all([output], map_each = _dirname, format_each = "--output-dir=%s")

    # Without the dot, a file at Arm/vela.ini would be taken for the built-in one.
    args.add_all(target.config, format_each = "--config=./%s")
    values = target.settings | {name: getattr(ctx.attr, name) for name in OPTION_ATTRS}
    values |= {"accelerator_config": values.pop("accelerator", ""), "name": ctx.attr.c_name}
    if _board_files(target):
        args.add(values.pop("board"), format = "--board=./%s")
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value == True:
            args.add(flag)
        elif value:
            args.add_all(value if type(value) == "list" else [value], format_each = flag + "=%s")
    return args

def _compile_impl(ctx):
    target, sources = resolve_target(ctx), _sources(ctx)
    formats = ctx.attr.emit or DEFAULT_FORMATS
    for format in formats:
        if format != "c" and format not in EXTENSIONS:
            fail("emit has '{}'. Choose from: c, {}.".format(format, ", ".join(EXTENSIONS)))

    # A folder of its own keeps the compiled model apart from a source of the same name.
    def declare(names, extension):
        return {name: ctx.actions.declare_file("{}.ethosu/{}.{}".format(ctx.attr.library, name, extension)) for name in names}

    reports = {format: declare(sources if format in formats else [], extension) for format, extension in EXTENSIONS.items()}
    c_names = sources | {ctx.attr.c_name: None} if "c" in formats else []
    headers, code = declare(c_names, "h"), declare(c_names, "c")
    outputs = [file for files in reports.values() + [headers, code] for file in files.values()]

    toolchain = toolchain_of(ctx)
    run_python(
        ctx,
        toolchain,
        [launch(ctx, toolchain, "worker"), _arguments(ctx, target, sources, outputs[0])],
        inputs = sources.values() + target.config + _board_files(target),
        outputs = outputs,
        tools = toolchain.files,
        toolchain = TOOLCHAIN,
        mnemonic = "EthosuCompile",
        progress_message = "Compiling {} for {}".format(ctx.attr.c_name, target.settings.get("accelerator") or "its board"),
        execution_requirements = _WORKER,
    )

    # These put the C where `#include "package/name.h"` finds it.
    links = []
    for files in [headers, code] if headers else []:
        original = files[ctx.attr.c_name]
        links.append(ctx.actions.declare_file("{}.{}".format(ctx.attr.library, original.extension)))
        ctx.actions.symlink(output = links[-1], target_file = original)

    return [
        DefaultInfo(files = depset(links + outputs)),
        EthosuModelInfo(source = sources, **reports),
        OutputGroupInfo(
            _package_header = depset(links[:1]),
            c_headers = depset(headers.values()),
            c_sources = depset(code.values()),
            **{format: depset(files.values()) for format, files in reports.items()}
        ),
    ]

ethosu_compile = rule(
    implementation = _compile_impl,
    attrs = TARGET_ATTRS | OPTION_ATTRS | {
        "src": attr.label(allow_single_file = True, doc = "The one model."),
        "members": attr.label_keyed_string_dict(allow_files = True, doc = "A bundle's models, with any names."),
        "library": attr.string(mandatory = True, doc = "The name that the user gave the macro."),
        "c_name": attr.string(mandatory = True, doc = "The prefix of C symbols."),
        "target": attr.label(providers = [EthosuTargetInfo], doc = "An ethosu_target."),
        "_accelerator": attr.label(default = "//:accelerator"),
        "_board": attr.label(default = "//:board"),
    },
    toolchains = wants(TOOLCHAIN),
)
