"""A board's NPU and memories, named once for all its models."""

load(":options.bzl", "ACCELERATORS", "TARGET_ATTRS")
load(":providers.bzl", "EthosuTargetInfo")
load(":settings.bzl", "ChoiceInfo")

_NO_ACCELERATOR = """{label} has no NPU to compile for. Choose it in one of these ways:
  board = "corstone-300"                               on the rule or on its ethosu_target
  accelerator = "ethos-u55-128"                        on the rule or on its ethosu_target
  --@rules_ethosu//:accelerator=ethos-u55-128          on the command line or in .bazelrc
  constraint_values = ["@rules_ethosu//:ethos-u55-128"]  on the target platform
The NPUs are: {accelerators}."""

def _own_target(ctx):
    settings = {name: getattr(ctx.attr, name) for name in TARGET_ATTRS if name not in ("config", "board_file")}
    if ctx.file.board_file and ctx.attr.board:
        fail("Give one of `board` and `board_file`, not both.")
    settings["board"] = ctx.file.board_file or ctx.attr.board
    return EthosuTargetInfo(settings = settings, config = ctx.files.config)

ethosu_target = rule(
    doc = "Describes a board once, for the `target` of its models. It takes the target attributes.",
    implementation = _own_target,
    attrs = TARGET_ATTRS,
    provides = [EthosuTargetInfo],
)

def resolve_target(ctx):
    """Returns an EthosuTargetInfo from a rule's attributes, then its `target`, then the flags.

    Args:
      ctx: Of a rule with TARGET_ATTRS, `target`, `_accelerator` and `_board`.

    Returns:
      An EthosuTargetInfo that has an accelerator or a board.
    """
    layers = [ctx.attr.target[EthosuTargetInfo]] if ctx.attr.target else []
    layers.append(_own_target(ctx))
    settings = {}
    for layer in layers:
        settings |= {name: value for name, value in layer.settings.items() if value}

    # A board of the model's own has its own NPU, whatever the flag says.
    if "board" not in settings:
        settings = {"accelerator": ctx.attr._accelerator[ChoiceInfo].value, "board": ctx.attr._board[ChoiceInfo].value} | settings
    if not settings.get("accelerator") and not settings["board"]:
        label = str(ctx.label).removesuffix(".compile").removeprefix("@@")
        fail(_NO_ACCELERATOR.format(label = label, accelerators = ", ".join(ACCELERATORS)))
    return EthosuTargetInfo(settings = settings, config = [file for layer in layers for file in layer.config])
