"""Turn rows of the parameter table into click options."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from ethosuc.cli.parameters import Parameter
from ethosuc.errors import EthosucError

_Function = TypeVar("_Function", bound=Callable[..., Any])


def with_parameters(*parameters: Parameter) -> Callable[[_Function], _Function]:
    """Give a command these options. Each reaches it as the keyword argument of its name."""

    def decorate(function: _Function) -> _Function:
        for parameter in reversed(parameters):
            function = _option(parameter)(function)
        return function

    return decorate


def _option(parameter: Parameter) -> Callable[[_Function], _Function]:
    if parameter.metavar is None:
        return click.option(parameter.flag, is_flag=True, help=parameter.help)

    def convert(context: click.Context, option: click.Parameter, given: Any) -> object:
        # click deals with the options that were given before those that were not.
        if not given and parameter.if_missing and not context.params.get(parameter.unless or ""):
            raise click.MissingParameter(parameter.if_missing, context, option)
        try:
            return parameter.value(given)
        except EthosucError as error:
            raise click.BadParameter(str(error)) from None

    return click.option(
        parameter.flag,
        metavar=parameter.metavar,
        multiple=True,
        callback=convert,
        help=parameter.help
        + ("  [required]" if parameter.if_missing and not parameter.unless else ""),
    )
