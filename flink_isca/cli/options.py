"""The options that several commands share."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from flink_isca.declare import declarations, meaning
from flink_isca.settings import Settings, load, parse_override

Command = Callable[..., Any]

_EVENT_FIELDS = (
    *("input.key", "input.time", "input.id", "input.weight"),
    *("input.features", "input.describe", "entity.field"),
)
_METAVARS = {"features": "A,B,C", "describe": "A,B,C", "parallelism": "N"}
PAGE_SUFFIXES = (".html", ".htm")


@dataclass(frozen=True)
class Config:
    """The settings as the command line gave them."""

    files: tuple[Path, ...]
    overrides: dict[str, Any]

    def settings(self) -> Settings:
        return load(*self.files, overrides=self.overrides)

    def settings_with(self, candidate: Mapping[str, Any]) -> Settings:
        """A candidate's overrides go on top of all else, `--set` included."""
        return load(*self.files, overrides={**self.overrides, **candidate})


def config_options(*short_forms: str) -> Callable[[Command], Command]:
    """Add `--config`, `--set` and an option for each named setting. The command gets `config`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_config(config_file: Path | None, overrides: list[str], **options: Any) -> Any:
            given = dict(map(parse_override, overrides))
            for path in short_forms:
                if (value := options.pop(path.replace(".", "_"))) is not None:
                    given[path] = value
            return command(config=Config((config_file,) if config_file else (), given), **options)

        declared = dict(declarations(Settings))
        for path in reversed(short_forms):
            name = path.removesuffix(".field").rpartition(".")[2]
            metavar = _METAVARS.get(name, "FIELD")
            names = f"--{name}", path.replace(".", "_")
            click.option(*names, metavar=metavar, help=meaning(declared[path]))(with_config)
        click.option(
            "--set",
            "overrides",
            multiple=True,
            metavar="SECTION.NAME=VALUE",
            help="Override one setting. Repeatable.",
        )(with_config)
        return click.option(
            "--config",
            "config_file",
            type=click.Path(dir_okay=False, path_type=Path),
            help="A TOML file of settings.",
        )(with_config)

    return decorate


def event_options(*short_forms: str) -> Callable[[Command], Command]:
    """`config_options` for a command that reads events."""
    return config_options(*_EVENT_FIELDS, *short_forms)


def output_option(
    name: str, suffixes: tuple[str, ...], help: str, required: bool = False
) -> Callable[[Command], Command]:
    """A file to write, which is checked before the long work and not after it."""

    def check(context: click.Context, option: click.Parameter, file: Path | None) -> Path | None:
        if file and file.suffix.lower() not in suffixes:
            raise click.BadParameter(f"expected a name that ends in {' or '.join(suffixes)}")
        if file and not file.parent.is_dir():
            raise click.BadParameter(f"there is no folder {file.parent}")
        return file

    kind, metavar = click.Path(dir_okay=False, path_type=Path), f"FILE{suffixes[0]}"
    return click.option(
        name, type=kind, metavar=metavar, callback=check, help=help, required=required
    )


def check_replacing(table: Path | None, force: bool) -> None:
    """A table may hold someone's edits."""
    if table and table.exists() and not force:
        raise click.ClickException(f"{table} exists. Choose a new name, or pass --force.")
