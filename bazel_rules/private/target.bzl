"""A board's NPU and memories, named once for all its models."""

load(":options.bzl", "ACCELERATORS", "TARGET_ATTRS")
load(":providers.bzl", "EthosuTargetInfo")
load(":settings.bzl", "ChoiceInfo")

_NO_ACCELERATOR = """{label} has no NPU to compile for. Choose it in one of these ways:
  accelerator = "ethos-u55-128"                        on the rule or on its ethosu_target
  --@rules_ethosu//:accelerator=ethos-u55-128          on the command line or in .bazelrc
  constraint_values = ["@rules_ethosu//:ethos-u55-128"]  on the target platform
The NPUs are: {accelerators}."""

def _own_target(ctx):
    settings = {name: getattr(ctx.attr, name) for name in TARGET_ATTRS if name != "config"}
    return EthosuTargetInfo(settings = settings, config = ctx.files.config)

ethosu_target = rule(
    doc = "Describes a board once, for the `target` of its models. It takes the target attributes.",
    implementation = _own_target,
    attrs = TARGET_ATTRS,
    provides = [EthosuTargetInfo],
)

def resolve_target(ctx):
    """Returns an EthosuTargetInfo from a rule's attributes, then its `target`, then the flag.

    Args:
      ctx: Of a rule with TARGET_ATTRS, `target` and `_accelerator`.

    Returns:
      An EthosuTargetInfo that has an accelerator.
    """
    layers = [ctx.attr.target[EthosuTargetInfo]] if ctx.attr.target else []
    layers.append(_own_target(ctx))
    settings = {"accelerator": ctx.attr._accelerator[ChoiceInfo].value}
    for layer in layers:
        settings |= {name: value for name, value in layer.settings.items() if value}
    if not settings["accelerator"]:
        label = str(ctx.label).removesuffix(".compile").removeprefix("@@")
        fail(_NO_ACCELERATOR.format(label = label, accelerators = ", ".join(ACCELERATORS)))
    return EthosuTargetInfo(settings = settings, config = [file for layer in layers for file in layer.config])
