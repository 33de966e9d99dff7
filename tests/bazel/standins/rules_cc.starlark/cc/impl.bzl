"""Just enough C rules for Bazel 9, which has none built in. Every object is always linked."""

_FIELDS = ["headers", "includes", "defines", "objects", "linkopts", "scripts"]
_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

Info = provider(fields = _FIELDS)
ConfigInfo = provider(fields = ["gcc", "flags"])

def _create_config(*, tool_paths, features, **_):
    flags = {}
    for flag_set in [s for feature in features if feature.enabled for s in feature.flag_sets]:
        for action in flag_set.actions:
            flags.setdefault(action, []).extend([flag for group in flag_set.flag_groups for flag in group.flags])
    return ConfigInfo(gcc = [tool.path for tool in tool_paths if tool.name == "gcc"][0], flags = flags)

common = struct(create_cc_toolchain_config_info = _create_config)

cc_toolchain = rule(
    lambda ctx: [platform_common.ToolchainInfo(cc = ctx.attr.toolchain_config[ConfigInfo])],
    attrs = {"toolchain_config": attr.label()} |
            {kind + "_files": attr.label() for kind in ["all", "compiler", "dwp", "linker", "objcopy", "strip"]},
)

def _run_gcc(ctx, mnemonic, args, inputs, output):
    ctx.actions.run(
        executable = ctx.toolchains[_TOOLCHAIN].cc.gcc,
        arguments = [args.add("-o", output)],
        inputs = inputs,
        outputs = [output],
        mnemonic = mnemonic,
        use_default_shell_env = True,
    )
    return output

def _compile(ctx):
    def gather(field, own):
        inherited = [getattr(dep[Info], field) for dep in ctx.attr.deps if Info in dep]
        return depset(own, transitive = inherited)

    roots = [ctx.label.workspace_root or ".", ctx.bin_dir.path + "/" + ctx.label.workspace_root]
    named = ctx.attr.includes + ([ctx.attr.strip_include_prefix] if ctx.attr.strip_include_prefix else [])
    folders = ["/".join([root, ctx.label.package, folder]) for root in roots for folder in named]
    includes = gather("includes", roots + folders)
    headers = gather("headers", [file for file in ctx.files.srcs if file.extension == "h"] + ctx.files.hdrs)
    defines = gather("defines", ctx.attr.defines)
    objects = []
    for source in [file for file in ctx.files.srcs if file.extension == "c"]:
        args = ctx.actions.args().add_all(ctx.toolchains[_TOOLCHAIN].cc.flags["c-compile"] + ctx.attr.copts)
        args.add_all(includes, before_each = "-I").add_all(defines, before_each = "-D").add("-c", source)
        output = ctx.actions.declare_file("_objs/{}/{}.o".format(ctx.label.name, source.basename))
        objects.append(_run_gcc(ctx, "CppCompile", args, depset([source], transitive = [headers]), output))

    scripts = ctx.attr.additional_linker_inputs + [dep for dep in ctx.attr.deps if Info not in dep]
    return Info(
        headers = headers,
        includes = includes,
        defines = defines,
        objects = gather("objects", objects),
        linkopts = gather("linkopts", [tuple([ctx.expand_location(option, scripts) for option in ctx.attr.linkopts])]),
        scripts = gather("scripts", [file for target in scripts for file in target.files.to_list()]),
    )

def _library(ctx):
    info = _compile(ctx)
    return [info, DefaultInfo(files = depset([file for file in info.objects.to_list() if file.owner == ctx.label]))]

def _binary(ctx):
    info = _compile(ctx)
    args = ctx.actions.args().add_all(info.objects)
    args.add_all([option for options in info.linkopts.to_list() for option in options])
    args.add_all(ctx.toolchains[_TOOLCHAIN].cc.flags["c++-link-executable"])
    inputs = depset(transitive = [info.objects, info.scripts])
    output = _run_gcc(ctx, "CppLink", args, inputs, ctx.actions.declare_file(ctx.label.name))
    runfiles = ctx.runfiles(ctx.files.data).merge_all([data[DefaultInfo].default_runfiles for data in ctx.attr.data])
    return DefaultInfo(executable = output, runfiles = runfiles)

_ATTRS = (
    {name: attr.label_list(allow_files = True) for name in ["srcs", "hdrs", "deps", "data", "additional_linker_inputs"]} |
    {name: attr.string_list() for name in ["copts", "defines", "includes", "linkopts"]} |
    {name: attr.bool() for name in ["alwayslink", "linkstatic"]} |
    {"strip_include_prefix": attr.string()}
)

cc_library = rule(_library, attrs = _ATTRS, toolchains = [_TOOLCHAIN])
cc_binary = rule(_binary, attrs = _ATTRS, toolchains = [_TOOLCHAIN], executable = True)
cc_test = rule(_binary, attrs = _ATTRS, toolchains = [_TOOLCHAIN], test = True)
