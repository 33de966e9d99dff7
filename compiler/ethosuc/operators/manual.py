"""The constraints as Markdown, for `ethosuc operators` and docs/operators.md."""

from collections.abc import Iterator, Mapping, Sequence

from ethosuc.graph.semantics.errata import ERRATA, Erratum
from ethosuc.npu.generation import Features, features_for
from ethosuc.operators.constraints import MOVABLE
from ethosuc.operators.registry import FAMILY_OF, rule_for
from ethosuc.placement.general import (
    LISTED,
    NOT_CONTROL,
    NOT_CUSTOM,
    NOT_FORCED,
    TENSOR_CONSTRAINTS,
)
from ethosuc.placement.rule import Rule
from ethosuc.target.types import Accelerator

_TOSA = "tosa."
_INTRODUCTION = """\
An operator runs on the NPU if it meets the general constraints and then its own. Otherwise it stays
on the CPU, with a warning that quotes the first constraint it broke. Rank, batch, stride, dilation
and size are free unless a constraint below limits them.

Results equal those of TFLite Micro's reference kernels bit for bit, or LiteRT's where TFLite Micro
has no kernel, except [where those stray](#where-the-references-stray). Cases marked **Inexact** are
right too, but round otherwise; `--exact` leaves them on the CPU.

Before placement, constants and shape arithmetic are folded, resource variables become state
(READ_STATE, WRITE_STATE), and float functions between DEQUANTIZE and QUANTIZE on 8 bits become a
TABLE. The bodies of WHILE and IF are compiled like the main graph."""
_ERRATA_INTRODUCTION = """\
An operator means its definition on real numbers. In the cases below a reference kernel refuses,
strays from that by more than its rounding, or varies with its host. The NPU and the generated C
then give the right result, and `ethosuc verify` expects it. Scales count as different once they
move some value by a whole step. 32-bit integers and the operand of a CAST are plain numbers, a
bias has the scale of its sums, and int16 tables interpolate as the references' do."""
_ERRATA_HEADING = "| Operators | Case | The reference | Instead |\n|---|---|---|---|"
_FAULTY: dict[object, str] = {("tflm",): "TFLite Micro ", ("litert",): "LiteRT "}


def operators_markdown(accelerators: Sequence[Accelerator]) -> str:
    """Describe what the accelerators run, naming their families wherever they differ."""
    names = {each.family.upper(): features_for(each) for each in accelerators}
    general = [
        NOT_CONTROL,
        NOT_CUSTOM,
        LISTED,
        NOT_FORCED,
        *(rule.text for rule in TENSOR_CONSTRAINTS),
    ]
    title = accelerators[0].name if len(accelerators) == 1 else "the NPU"
    blocks = [
        f"# Operators that run on {title}",
        "<!-- Written by `ethosuc operators`, from the constraints in the compiler. -->",
        _INTRODUCTION,
        "## General constraints",
        "They apply to the outputs and the data inputs, in this order.",
        "\n".join(f"{number}. {text}" for number, text in enumerate(general, 1)),
        "## Where the references stray",
        _ERRATA_INTRODUCTION,
        "\n".join([_ERRATA_HEADING, *map(_erratum_row, ERRATA)]),
        "## TFLite",
        *_sections([kind for kind in FAMILY_OF if not kind.startswith(_TOSA)], names),
    ]
    if tosa := [kind for kind in FAMILY_OF if kind.startswith(_TOSA)]:
        from ethosuc.operators.tosa_arithmetic import INTRODUCTION

        blocks += ["## TOSA", INTRODUCTION.strip(), *_sections(tosa, names)]
    return "\n\n".join(blocks) + "\n"


def _erratum_row(erratum: Erratum) -> str:
    fault = _FAULTY.get(erratum.faulty, "") + erratum.fault
    cells = ", ".join(sorted(erratum.kinds)), erratum.case, fault, erratum.remedy.value
    return f"| {' | '.join(cells)} |"


def _sections(kinds: Sequence[str], names: Mapping[str, Features]) -> Iterator[str]:
    """Yield one section for each set of operators that have the same rule."""
    alike: dict[str, list[str]] = {}
    for kind in sorted(kinds):
        rules = {
            name: rule for name, features in names.items() if (rule := rule_for(kind, features))
        }
        if rules:
            alike.setdefault(_body(rules, len(names)), []).append(kind.removeprefix(_TOSA))
    for body, group in alike.items():
        yield f"### {', '.join(group)}\n\n{body}"


def _body(rules: Mapping[str, Rule], families: int) -> str:
    holders: dict[str, list[str]] = {}
    for name, rule in rules.items():
        for line in _lines(rule):
            holders.setdefault(line, []).append(name)
    lines = [f"- {', '.join(rules)} only."] * (len(rules) < families)
    lines += [
        f"- {line}" if len(names) == len(rules) else f"- {', '.join(names)}: {line}"
        for line, names in sorted(holders.items(), key=lambda item: not item[0].startswith("Types"))
    ]
    return "\n".join(lines)


def _lines(rule: Rule) -> list[str]:
    others = [dtype.value for dtype in rule.types if dtype not in MOVABLE]
    if set(rule.types) >= set(MOVABLE):
        types = ["any integer", "bool", *others]
    else:
        types = [dtype.value for dtype in rule.types]
    return [
        f"Types: {', '.join(types)}.",
        *(constraint.text for constraint in rule.constraints),
        *(f"**Inexact.** {constraint.text}" for constraint in rule.exactness),
        *filter(None, [rule.note]),
    ]
