"""The compiler from end to end: a pure function from model bytes, target and options to files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from ethosuc.compiled.advice import advice_for
from ethosuc.compiled.fit import fit, with_board_limits, with_default_fast_size
from ethosuc.compiled.model import CompiledModel
from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import is_compiled
from ethosuc.frontends.quantising import how_to_quantise, not_quantised
from ethosuc.frontends.read import open_model, source_hash
from ethosuc.frontends.settle import settled
from ethosuc.graph.model import Model
from ethosuc.lowering.lower import lower
from ethosuc.lowering.program import LoweredModel
from ethosuc.npu.arrays import prepare_heap
from ethosuc.npu.generation import features_for
from ethosuc.npu.primitives import Op
from ethosuc.operators.registry import lowering_for, rule_for
from ethosuc.options import Options, Stage, check_options, parse_input_shapes
from ethosuc.outputs.entry_points import entry_points
from ethosuc.outputs.render import render
from ethosuc.outputs.warnings import warnings_for
from ethosuc.outputs.workload import estimate_workload
from ethosuc.passes.simplify import simplify
from ethosuc.placement.place import place
from ethosuc.placement.types import PlacedModel
from ethosuc.scheduling.schedule import schedule
from ethosuc.scheduling.timeline.arena_start import state_sizes
from ethosuc.target.resolve import resolve_target
from ethosuc.target.types import Target


class Compilation(NamedTuple):
    files: Mapping[str, bytes]  # By file name.
    warnings: tuple[str, ...]
    compiled: CompiledModel


class Bundle(NamedTuple):
    files: Mapping[str, bytes]  # The bundle's own, and each member's.
    warnings: tuple[str, ...]
    compiled: Mapping[str, CompiledModel]

    @property
    def flash_bytes(self) -> int:
        return sum(member.flash_bytes for member in self.compiled.values())

    @property
    def sram_bytes(self) -> int:
        """The members share their arena and fast memory, but each has its own constants."""
        members = self.compiled.values()
        if any(member.target.constants.bus == 0 for member in members):
            shared_bytes = max(m.sram_bytes - m.npu_data_bytes for m in members)
            return shared_bytes + sum(member.npu_data_bytes for member in members)
        return max(member.sram_bytes for member in members)


class _Prepared(NamedTuple):
    model: LoweredModel | Model
    # The other mode's lowering, if that differs. It is tried so that both meet the same limits.
    fallback: Callable[[], LoweredModel] | None = None


def compile_model(
    model_bytes: bytes, target: Target | str, options: Options | None = None
) -> Compilation:
    """Compile a .tflite or .tosa file's contents. Raise `EthosucError` to refuse it.

    An NPU's name stands for that NPU with its default memories.
    """
    model_bytes, target = _contents(model_bytes), _resolved(target)
    options = Options() if options is None else options
    check_options(options)
    prepare_heap()
    source = open_model(model_bytes)
    prepared = _prepare(source, target, options)
    with _advising(source, target, options, (0, 0)):
        return _finish(model_bytes, prepared, target, options, (0, 0))


def compile_bundle(models: Mapping[str, bytes], target: Target | str, options: Options) -> Bundle:
    """Compile models, given by name, to take turns in one arena that keeps each one's state."""
    from ethosuc.frontends.members import member_options
    from ethosuc.outputs.c.bundle import render_bundle

    models, target = {name: _contents(data) for name, data in models.items()}, _resolved(target)
    check_options(options)
    _check_members(models, options)
    prepare_heap()
    sources, prepared = {}, {}
    for name, model_bytes in models.items():
        with _naming(name):
            sources[name] = open_model(model_bytes)
    own_options = member_options(sources, options)
    for name, source in sources.items():
        with _naming(name):
            prepared[name] = _prepare(source, target, own_options[name])
    states_bytes = [
        sum(state_sizes(model).values()) if isinstance(model, LoweredModel) else 0
        for model, _ in prepared.values()
    ]
    members = {}
    for index, (name, model) in enumerate(prepared.items()):
        reserved = sum(states_bytes[:index]), sum(states_bytes[index + 1 :])
        with _naming(name), _advising(sources[name], target, own_options[name], reserved):
            members[name] = _finish(models[name], model, target, own_options[name], reserved)
    compiled = {name: member.compiled for name, member in members.items()}
    files = {file: data for member in members.values() for file, data in member.files.items()}
    if "c" in options.emit:
        files.update(render_bundle(options.name, compiled))
    warnings = [f"{name}: {text}" for name, member in members.items() for text in member.warnings]
    bundle = Bundle(files, tuple(warnings), compiled)
    _check_prefixes(compiled, own_options, options.name)
    _check_together(bundle, with_board_limits(target, options))
    return bundle


def _contents(model: object) -> bytes:
    """Constants are views of the model, so a buffer that the caller could change is copied."""
    if not isinstance(model, bytes | bytearray | memoryview):
        raise EthosucError(
            f"the model is a {type(model).__name__}. Give the file's bytes, as read_bytes() does."
        )
    return bytes(model)


def _resolved(target: Target | str) -> Target:
    return target if isinstance(target, Target) else resolve_target(target)


def _prepare(model: Model, target: Target, options: Options) -> _Prepared:
    """Take a model up to scheduling. One that is already compiled stays as it is."""
    model = settled(model, options.signature, parse_input_shapes(options.input_shape))
    if is_compiled(model):
        return _Prepared(model)
    with _saying_if_not_quantised(model):
        model = simplify(model, options, Op.SCATTER in features_for(target.accelerator).ops)
        if options.stream_input:
            from ethosuc.passes.stream_input import stream_input

            model = stream_input(model)
        placed = place(model, target, options, rule_for)
    if not any("MATMUL" in each.kind for graph in model.graphs for each in graph.operators):
        return _Prepared(_lowered(placed, target, options))
    from ethosuc.placement.attention import with_attention_split

    own, *other = with_attention_split(placed, target, options, rule_for)
    fallback = partial(_lowered, other[0], target, options) if other else None
    return _Prepared(_lowered(own, target, options), fallback)


def _lowered(placed: PlacedModel, target: Target, options: Options) -> LoweredModel:
    if options.self_test:
        from ethosuc.passes.witnesses import with_witnesses

        placed = placed._replace(model=with_witnesses(placed.model))
    return lower(placed, target, lowering_for, options.cautious)


def _finish(
    model_bytes: bytes,
    prepared: _Prepared,
    target: Target,
    options: Options,
    reserved: tuple[int, int],
) -> Compilation:
    model, compiled = _first_fit(prepared, target, options, reserved)
    compiled = compiled._replace(workload=estimate_workload(compiled, options))
    with _saying_if_not_quantised(compiled.model):
        files = render(compiled, options, source_hash(model_bytes))
    if options.dump:
        compiled = compiled._replace(dump=_format_stage(options.dump, model, compiled))
    return Compilation(files, warnings_for(compiled, options), compiled)


def _first_fit(
    prepared: _Prepared, target: Target, options: Options, reserved: tuple[int, int]
) -> tuple[LoweredModel | Model, CompiledModel]:
    refusals = []
    for make in filter(None, (lambda: prepared.model, prepared.fallback)):
        try:
            return (model := make()), _fitted(model, target, options, reserved)
        except EthosucError as refusal:
            refusals.append(refusal)
    # A refusal gives the least SRAM that would do, and that is `Size`'s.
    raise refusals[0 if options.optimise == "Size" else -1]


def _fitted(
    model: LoweredModel | Model, target: Target, options: Options, reserved: tuple[int, int]
) -> CompiledModel:
    interpreter_bytes = None
    if options.runtime == "tflm" and "c" in options.emit and target.arena.bus == 0:
        from ethosuc.outputs.c.tflm_arena import interpreter_overhead_bytes

        interpreter_bytes = interpreter_overhead_bytes
    is_source = isinstance(model, LoweredModel)
    limits = with_default_fast_size(target, options) if is_source else options
    return fit(partial(_plan, model, target, reserved), target, limits, interpreter_bytes)


def _format_stage(stage: Stage, prepared: LoweredModel | Model, compiled: CompiledModel) -> str:
    from ethosuc.graph.printer import format_model
    from ethosuc.lowering.text import format_lowered
    from ethosuc.placement.text import format_placed

    if isinstance(prepared, Model):
        return f"The model is already compiled, so it has only a graph.\n{format_model(prepared)}"
    match stage:
        case "graph":
            return format_model(prepared.placed.model)
        case "placed":
            return format_placed(prepared.placed)
        case "lowered":
            return format_lowered(prepared)
        case "schedule":
            return compiled.format_schedule()


def _plan(
    prepared: LoweredModel | Model, target: Target, reserved: tuple[int, int], options: Options
) -> CompiledModel:
    if isinstance(prepared, LoweredModel):
        with _saying_if_not_quantised(prepared.placed.model):
            return schedule(prepared, target, options, reserved)
    from ethosuc.compiled.precompiled import adopt

    return adopt(prepared, target, options)


@contextmanager
def _saying_if_not_quantised(model: Model) -> Iterator[None]:
    """Put first that a model is not quantised, since that is the likely cause of any refusal."""
    try:
        yield
    except EthosucError as error:
        cause, advice = not_quantised(model), how_to_quantise(model)
        if not cause or str(error).startswith(cause):
            raise
        first = cause if advice in str(error) else f"{cause} {advice}"
        raise EthosucError(f"{first}\nAs it is, {error}") from error


@contextmanager
def _advising(
    source: Model, target: Target, options: Options, reserved: tuple[int, int]
) -> Iterator[None]:
    """Add to a refusal for lack of memory what other options would need."""

    def compile_with(others: Options) -> CompiledModel:
        return _first_fit(_prepare(source, target, others), target, others, reserved)[1]

    try:
        yield
    except EthosucError as error:
        if advice := advice_for(error, options, compile_with):
            raise EthosucError("\n".join([str(error), *advice])) from error
        raise


@contextmanager
def _naming(member: str) -> Iterator[None]:
    try:
        yield
    except EthosucError as error:
        raise EthosucError(f"{member}: {error}") from error


def _check_members(models: Mapping[str, bytes], options: Options) -> None:
    if not models:
        raise EthosucError("a bundle needs at least one model.")
    if options.runtime != "direct":
        raise EthosucError("TFLite Micro cannot run a bundle. Use --runtime direct.")
    if options.tensor_alignment:
        raise EthosucError("a bundle packs its members' state tightly. Drop --tensor-alignment.")
    taken = {options.name.upper(): options.name}
    for name in models:
        check_options(options._replace(name=name))
        if name.upper() in taken:
            other = taken[name.upper()]
            raise EthosucError(f"{name!r} and {other!r} would give the same C macros. Rename one.")
        taken[name.upper()] = name


def _check_prefixes(
    members: Mapping[str, CompiledModel], options: Mapping[str, Options], bundle: str
) -> None:
    owners = {bundle.upper(): bundle}
    for name, member in members.items():
        for entry in entry_points(member.model, options[name]):
            if (owner := owners.setdefault(entry.prefix.upper(), name)) != name:
                raise EthosucError(
                    f"{name!r} and {owner!r} would both have C names that start with "
                    f"{entry.prefix}_, since one is a signature's. Rename one."
                )


def _check_together(bundle: Bundle, options: Options) -> None:
    """Refuse what only the members together get wrong."""
    members = bundle.compiled
    for name, member in members.items():
        # Another compiler's plan knows nothing of the other members.
        if member.adopted and any(m.state for m in members.values()):
            raise EthosucError(
                f"{name} is already compiled, so its memory cannot be kept apart from the "
                "bundle's state. Give the bundle its source model."
            )
    for option, limit_bytes, size_bytes in (
        ("--max-flash", options.max_flash, bundle.flash_bytes),
        ("--max-sram", options.max_sram, bundle.sram_bytes),
    ):
        if limit_bytes is not None and size_bytes > limit_bytes:
            raise EthosucError(
                f"the models need {size_bytes} bytes together, but {option} allows {limit_bytes}. "
                "Raise the limit, or leave a model out."
            )
