"""The check of linked firmware."""

load(":toolchain.bzl", "TOOLCHAIN", "launch", "run_python", "toolchain_of", "wants")

def _elf_check_impl(ctx):
    report = ctx.actions.declare_file(ctx.label.name + ".txt")
    args = ctx.actions.args().add_all(["check-elf", "--quiet"]).add_all(ctx.attr.args)
    args.add(report, format = "--report=%s").add(ctx.executable.binary)
    toolchain = toolchain_of(ctx)
    run_python(
        ctx,
        toolchain,
        [launch(ctx, toolchain, "main"), args],
        inputs = [ctx.executable.binary],
        outputs = [report],
        tools = toolchain.files,
        toolchain = TOOLCHAIN,
        mnemonic = "EthosuCheckElf",
        progress_message = "Checking where %{input} has its models",
    )
    return DefaultInfo(files = depset([ctx.executable.binary, report]))

ethosu_elf_check = rule(
    doc = "Runs `ethosuc check-elf` on linked firmware, and fails the build if a model or buffer " +
          "lies where the NPU cannot use it. Its files are the firmware and the findings.",
    implementation = _elf_check_impl,
    attrs = {
        "binary": attr.label(mandatory = True, executable = True, cfg = "target", doc = "A `cc_binary` that links models."),
        "args": attr.string_list(doc = "More arguments, such as `--arena=SYMBOL`."),
    },
    toolchains = wants(TOOLCHAIN),
)
