"""Choose a section among the stock ones and the user's, and follow its `inherit` chain."""

from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.target.ini import Section, Setting, nearest, read_ini
from ethosuc.target.stock import STOCK_FILE, stock_sections


class Catalogue:
    """Every section on offer. Files hide stock sections, and merge key by key: the last wins.

    A board's sections count as stock ones.
    """

    def __init__(self, configs: Sequence[tuple[str, bytes]], board: Sequence[Section] = ()) -> None:
        self._stock = {section.heading: section for section in (*stock_sections(), *board)}
        self._given: dict[str, Section] = {}
        for file_name, data in configs:
            for section in sections_of(file_name, data):
                self._given.setdefault(section.heading, section).settings.update(section.settings)
        self._all = self._stock | self._given

    def choose(self, kind: str, name: str | None, default: str) -> list[Section]:
        """Return the section called `name`, then each one that it inherits from."""
        name = self._implied_name(kind, default) if name is None else name
        heading = f"{kind}.{name}".lower()
        if heading not in self._all:
            raise EthosucError(
                f"there is no {_words(kind)} called {name!r}. Pass the ini file that defines it "
                f"with --config, or choose one of: {self._names(kind)}."
            )
        # Outputs record the name, and must not depend on how a file happens to spell it.
        spelling = self._stock[heading].name if heading in self._stock else name
        chain = [self._all[heading]._replace(name=spelling)]
        while (inherit := chain[-1].settings.get("inherit")) is not None:
            chain.append(self._parent(inherit, chain))
        return chain

    def _implied_name(self, kind: str, default: str) -> str:
        """A file that the user passed is never silently ignored in favour of the default."""
        own = [
            section.name
            for heading, section in self._given.items()
            if section.kind == kind and heading not in self._stock
        ]
        if not own or f"{kind}.{default}".lower() in self._given:
            return default
        if len(own) == 1:
            return own[0]
        raise EthosucError(
            f"the ini files define several {_words(kind)}s. "
            f"Choose one with --{_words(kind).replace(' ', '-')}: {', '.join(own)}."
        )

    def _parent(self, inherit: Setting, chain: list[Section]) -> Section:
        kind = chain[0].kind
        name = inherit.value.lower().removeprefix(f"{kind.lower()}.")
        parent = self._all.get(f"{kind.lower()}.{name}")
        if parent is not None and all(parent.heading != section.heading for section in chain):
            return parent
        choices = f"{kind}.NAME, with one of: {self._names(kind)}"
        if parent is None:
            raise inherit.refusal(choices)
        loop = " -> ".join(section.name for section in [*chain, parent])
        raise EthosucError(
            f"{inherit.where}: inherit goes round in a loop ({loop}). "
            f"Remove it, or make it another {choices}."
        )

    def _names(self, kind: str) -> str:
        return ", ".join(section.name for section in self._all.values() if section.kind == kind)


def sections_of(file_name: str, data: bytes) -> list[Section]:
    return stock_sections() if file_name == STOCK_FILE else read_ini(file_name, data)


def merged_settings(chain: Sequence[Section], known_keys: Sequence[str]) -> dict[str, Setting]:
    """Return what a chain of sections sets, by lower-case key. An unknown key is refused."""
    settings = {key: s for section in reversed(chain) for key, s in section.settings.items()}
    known = {key.lower() for key in known_keys}
    for key, setting in settings.items():
        if key not in known:
            raise EthosucError(
                f"{setting.where}: a {_words(chain[0].kind)} has no key {setting.key!r}. "
                f"The nearest is {nearest(key, known_keys)}."
            )
    return settings


def _words(kind: str) -> str:
    return kind.lower().replace("_", " ")
