"""`ethosuc cache`."""

import click

from ethosuc.cache.store import Cache, open_cache
from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.parameters import CACHE_DIR


@click.group("cache")
def command() -> None:
    """Show or empty the cache of compiled models."""


@command.command()
@with_parameters(CACHE_DIR)
def info(cache_dir: str | None) -> None:
    """Show where the cache is and how full."""
    cache = open_cache(cache_dir)
    click.echo(f"{cache.folder}: {_usage(cache)}, of at most {cache.limit_bytes:,}")


@command.command()
@with_parameters(CACHE_DIR)
def clear(cache_dir: str | None) -> None:
    """Remove every entry, and nothing else in the folder."""
    cache = open_cache(cache_dir)
    usage = _usage(cache)
    cache.shrink(0)
    click.echo(f"{cache.folder}: removed {usage}")


def _usage(cache: Cache) -> str:
    sizes = [file.size_bytes for file in cache.files()]
    return f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'}, {sum(sizes):,} bytes"
