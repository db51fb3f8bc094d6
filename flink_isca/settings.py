"""Every setting in one tree, and how it is read from a TOML file and from overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from flink_isca.declare import Duration, Section, validate
from flink_isca.decode.settings import FIELD_LISTS, InputSettings, Rule
from flink_isca.entities.settings import SILENT_WINDOWS, EntitySettings
from flink_isca.errors import SettingsError
from flink_isca.files.settings import FileSettings
from flink_isca.flink.settings import JobSettings
from flink_isca.insight.settings import InsightSettings
from flink_isca.kafka.settings import KafkaSettings
from flink_isca.model.settings import ModelSettings, with_preset
from flink_isca.order.settings import OrderSettings
from flink_isca.publish.settings import OutputSettings, TriggerSettings

_PASSED_THROUGH = ("flink", "kafka.properties")  # their own names have dots in them


class Settings(Section, frozen=True):
    input: InputSettings = InputSettings()
    rules: tuple[Rule, ...] = ()
    entity: EntitySettings = EntitySettings()
    model: ModelSettings = ModelSettings()
    insight: InsightSettings = InsightSettings()
    order: OrderSettings = OrderSettings()
    trigger: TriggerSettings = TriggerSettings()
    output: OutputSettings = OutputSettings()
    file: FileSettings = FileSettings()
    kafka: KafkaSettings = KafkaSettings()
    job: JobSettings = JobSettings()
    flink: Annotated[
        dict[str, str], Meta(description="Flink's own options, passed on as they are.")
    ] = {}  # noqa: RUF012 - msgspec copies it

    def __post_init__(self) -> None:
        if self.entity.field:
            self._check_entity(self.entity.field)
        if self.output.assignments and self.input.id is None:
            raise ValueError("output.assignments names each event by its id, so give --id too")
        if self.input.features and not self.entity.field:
            self.insight.check_rules(self.input.features, are_fields=True)

    def _check_entity(self, field: str) -> None:
        if field == self.input.key or field in self.input.features:
            role = "the key" if field == self.input.key else "a feature"
            raise ValueError(f"{field!r} is the entity, and so it cannot be {role} too")
        for name, given, instead in (
            ("output.assignments", self.output.assignments, "Read `consume --entities`"),
            ("model.anchors", self.model.anchors, "Leave them out"),
            ("model.scale as numbers", not isinstance(self.model.scale, str), 'Use "auto"'),
            ("model.outlier_deviations", self.model.outlier_deviations, "Use [[rules]]"),
        ):
            if given:
                raise ValueError(f"{name} is for events, and --entity clusters profiles. {instead}")


def load(*files: str | Path, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Later files override earlier ones, and `overrides`, by dotted name, override them all."""
    tree: dict[str, Any] = {}
    for file in files:
        _merge(tree, _leaves(_read(Path(file))))
    _merge(tree, _leaves(overrides or {}))
    if isinstance(tree.get("model"), dict):
        tree["model"] = with_preset(tree["model"])
    settings = validate(Settings, tree)
    kept = SILENT_WINDOWS * settings.entity.window if settings.entity.field else 0
    if "forget_after" not in tree.get("order", {}) and kept > settings.order.forget_after:
        # A key that was forgotten would take its entities with it.
        return replace(settings, order=replace(settings.order, forget_after=Duration(kept)))
    return settings


def overrides_in(file: Path) -> dict[str, Any]:
    """A file's settings by dotted name, to be layered over others."""
    return dict(_leaves(_read(file)))


def parse_override(text: str) -> tuple[str, Any]:
    """`section.name=value`, where the value is TOML or else plain text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"Expected section.name=value, got {text!r}")
    try:
        return name.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name.strip(), value.strip()


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the settings in {file}: {error.strerror}") from None
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Expected TOML in UTF-8 in {file}: {error}") from None


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for name, value in tree.items():
        path = prefix + name
        if isinstance(value, Mapping) and (not prefix or path.startswith(_PASSED_THROUGH)):
            yield from _leaves(value, f"{path}.")
        else:
            yield path, value


def _merge(tree: dict[str, Any], leaves: Iterable[tuple[str, Any]]) -> None:
    for path, value in leaves:
        parent = next((name for name in _PASSED_THROUGH if path.startswith(f"{name}.")), None)
        if parent:
            steps = [*parent.split("."), path.removeprefix(f"{parent}.")]
            value = str(value).lower() if isinstance(value, bool) else str(value)
        else:
            steps = path.split(".", 1)
        if steps[0] == "input" and steps[-1] in FIELD_LISTS and isinstance(value, str):
            value = [name.strip() for name in value.split(",") if name.strip()]
        branch = tree
        for step in steps[:-1]:
            branch = branch.setdefault(step, {})
            if not isinstance(branch, dict):
                raise SettingsError(f"There is no setting {path}.")
        branch[steps[-1]] = value
