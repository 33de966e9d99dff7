"""Verdicts as text, with one message for all the operators that share a cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ethosuc.placement.types import Verdict

_FEWEST_GROUPED = 3
_MOST_EXAMPLES = 3
_MOST_KINDS = 8


def by_cause(verdicts: Iterable[Verdict]) -> list[list[Verdict]]:
    """Group verdicts by their constraint and remedy. A pair stays two groups of one."""
    causes = defaultdict(list)
    for verdict in verdicts:
        causes[verdict.constraint, verdict.remedy].append(verdict)
    return [
        group
        for same in causes.values()
        for group in ([same] if len(same) >= _FEWEST_GROUPED else [[each] for each in same])
    ]


def subject(group: Sequence[Verdict]) -> str:
    """Return an operator's kind and name, or how many operators there are of each kind."""
    if len(group) == 1:
        return f"{repr(group[0].operator)[1:-1]} {group[0].name!r}"
    counts = Counter(verdict.operator for verdict in group).most_common()
    kinds = [f"{count} {repr(kind)[1:-1]}" for kind, count in counts[:_MOST_KINDS]]
    if others := sum(count for _, count in counts[_MOST_KINDS:]):
        kinds.append(f"{others} more")
    return f"{len(group)} operators ({', '.join(kinds)})"


def reasons(group: Sequence[Verdict]) -> list[str]:
    """Return a group's constraint, how its first operators break that, and the remedy."""
    first, shown = group[0], group[:_MOST_EXAMPLES]
    details = (
        [f"{subject([each])}: {each.detail}" for each in shown] if group[1:] else [first.detail]
    )
    return list(filter(None, (first.constraint, *details, first.remedy)))
