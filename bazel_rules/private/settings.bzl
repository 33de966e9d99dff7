"""A command-line flag that takes one of a few values."""

ChoiceInfo = provider(doc = "A flag's value.", fields = ["value"])

def _choice_flag_impl(ctx):
    value = ctx.build_setting_value
    if value != "" and value not in ctx.attr.choices:
        fail("--@rules_ethosu//:{} is '{}'. Choose one of: {}.".format(ctx.label.name, value, ", ".join(ctx.attr.choices)))
    return ChoiceInfo(value = value or ctx.attr.otherwise)

choice_flag = rule(
    implementation = _choice_flag_impl,
    build_setting = config.string(flag = True),
    attrs = {
        "choices": attr.string_list(doc = "What the flag may be."),
        "otherwise": attr.string(doc = "The value while the flag is empty."),
    },
)
