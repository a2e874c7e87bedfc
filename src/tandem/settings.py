"""Frozen dataclasses of validated settings. Flags, TOML keys and help derive from their fields."""

import annotationlib
import dataclasses
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta

from tandem.errors import SettingError, suggest_closest

Count = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
NonNegative = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Decay = Annotated[float, Meta(ge=0, lt=1)]
Auto = Literal["auto"]
Widths = Annotated[tuple[Annotated[int, Meta(ge=1, le=8192)], ...], Meta(max_length=16)]

type JsonObject = dict[str, Any]
type Provenance = dict[str, tuple[Literal["default", "stored"], object]]
"""The source and value of each setting that the caller did not pass."""

REMOVED_SETTINGS: JsonObject = {
    "gsde": False,
    "gsde_period": 32,
    "gsde_log_std": "auto",
    "gsde_full_std": False,
    "gsde_expln": False,
    "gsde_clip": None,
    "gsde_features": "actor",
    "gsde_layers": [64],
    "smoothness": 0.0,
}
"""Inactive values that format version 1 recorded for algorithms that no longer have the setting."""


def setting[T](
    default: T, help: str, *, legacy: object = dataclasses.MISSING, **needs: object
) -> T:
    """Declare a field of a `Settings` class.

    Args:
        default: The value when the caller passes none.
        help: The text of `--help`.
        legacy: The value for runs and policies that were stored before this setting existed.
            Required unless `default` reproduces their behaviour.
        **needs: The values that other settings must have for this one to take effect.
    """
    metadata: dict[str, object] = {"help": help, "needs": needs}
    if legacy is not dataclasses.MISSING:
        metadata["legacy"] = legacy
    return dataclasses.field(default=default, metadata=metadata)


def reject_unknown_names(
    names: Iterable[str], known_names: Iterable[str], category: str = "setting"
) -> None:
    """Raise `SettingError`, with a suggestion, if any of `names` is not in `known_names`."""
    known_names = list(known_names)
    for name in names:
        if name in known_names:
            continue
        if category == "setting" and name in REMOVED_SETTINGS:
            feature = "a smoothness penalty" if name == "smoothness" else "gSDE"
            raise SettingError(
                f"Unknown setting {name!r}: this algorithm does not support {feature}. "
                f"Remove {name}, or use sac or td3."
            )
        advice = suggest_closest(name, known_names, f"Choose from: {', '.join(known_names)}.")
        raise SettingError(f"Unknown {category} {name!r}. {advice}")


def validate_value(name: str, value: object, annotation: object) -> Any:
    """Convert the `value` of the parameter `name` to `annotation`, or raise `SettingError`.

    An integral float such as 1e6 converts to an int, and NumPy values to built-in types.
    """
    if isinstance(value, str) and value.lower() in get_choices(annotation):
        value = value.lower()
    try:
        builtin = msgspec.to_builtins(value, enc_hook=lambda numpy_value: numpy_value.tolist())
    except AttributeError:
        raise SettingError(
            f"{name} cannot be {value!r}. Pass a value of a built-in type."
        ) from None
    try:
        return msgspec.convert(builtin, annotation, strict=False)
    except msgspec.ValidationError as error:
        reason = str(error).partition(" - at ")[0].replace("`", "")
        reason = re.sub(r"float [<>]= -?1.797\S+", "a finite number", reason)
        if isinstance(value, str) and (choices := get_choices(annotation)):
            suffix = "" if get_origin(annotation) is Literal else ", or a number"
            reason = f"Choose from: {', '.join(choices)}{suffix}"
        raise SettingError(f"{name} cannot be {value!r}. {reason}.") from None


def get_choices(annotation: object) -> list[str]:
    """Return the string literals that `annotation` allows."""
    annotation = getattr(annotation, "__value__", annotation)  # A `type` alias.
    return [
        choice
        for argument in getattr(annotation, "__args__", ())
        for choice in ([argument] if type(argument) is str else get_choices(argument))
    ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Validates each field against its annotation, and records which ones the caller passed."""

    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    defaults: ClassVar[Mapping[str, object]] = {}
    """Overrides the defaults of inherited fields, which keep their types and help."""

    # A field, because `dataclasses.replace` copies nothing else. `get_fields` omits it.
    _provenance: Provenance | None = dataclasses.field(default=None, repr=False, compare=False)

    def __init_subclass__(cls) -> None:
        if not (overrides := vars(cls).get("defaults")):
            return
        inherited = {
            name: field
            for base in reversed(cls.__bases__)
            for name, field in getattr(base, "__dataclass_fields__", {}).items()
        }
        annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
        for name, default in overrides.items():
            field = inherited[name]
            annotations[name] = field.type
            setattr(cls, name, dataclasses.field(default=default, metadata=field.metadata))
        cls.__annotations__ = annotations

    def __new__(cls, *, _provenance: Provenance | None = None, **values: object) -> Self:
        reject_unknown_names(values, cls.get_field_types())
        self = super().__new__(cls)
        vars(self)["_passed_names"] = frozenset(values)
        return self

    def __post_init__(self) -> None:
        passed_names, inherited = vars(self).pop("_passed_names"), self._provenance or {}
        provenance: Provenance = {}
        for name, annotation in self.get_field_types().items():
            value = validate_value(name, getattr(self, name), annotation)
            object.__setattr__(self, name, value)
            if name not in passed_names:
                provenance[name] = "default", value
            elif name in inherited and inherited[name][1] == value:
                provenance[name] = inherited[name]
        object.__setattr__(self, "_provenance", provenance)
        for field in self.get_fields():
            for prerequisite, expected in field.metadata.get("needs", {}).items():
                if (actual := getattr(self, prerequisite)) != expected:
                    self.reject_inactive_settings(
                        [field.name],
                        f"while {prerequisite} is {actual!r}",
                        f"Set {prerequisite} to {expected!r}, or remove {field.name}",
                    )

    @property
    def given_names(self) -> frozenset[str]:
        """The settings that the caller or a stored run determined, and not a default or "auto"."""
        provenance = self._provenance or {}
        defaulted = {name for name, (source, _) in provenance.items() if source == "default"}
        names = self.get_field_types().keys() - defaulted
        return frozenset(name for name in names if getattr(self, name) != "auto")

    def reject_inactive_settings(
        self, names: Iterable[str], condition: str, remedy: str = "Remove it"
    ) -> None:
        """Raise `SettingError` if the caller passed one of `names`, which have no effect.

        Stored values are accepted, and so are the values of the defaults and the presets.

        Args:
            names: The inactive settings.
            condition: Completes the sentence "NAME does nothing ...".
            remedy: The last sentence of the message.
        """
        for name in names:
            default = self.__dataclass_fields__[name].default
            accepted = [preset.get(name, default) for preset in ({}, *self.presets.values())]
            if name not in (self._provenance or {}) and getattr(self, name) not in accepted:
                raise SettingError(f"{name} does nothing {condition}. {remedy}.")

    def resolve_auto_values(self, **values: object) -> Self:
        """Return a copy in which `values` replace the settings that are "auto"."""
        resolved = {name: value for name, value in values.items() if getattr(self, name) == "auto"}
        provenance: Provenance = {name: ("default", value) for name, value in resolved.items()}
        changes: JsonObject = resolved | {"_provenance": (self._provenance or {}) | provenance}
        return dataclasses.replace(self, **changes)

    def replace_values(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, but `changes` count as given even if no value differs."""
        provenance = {
            name: entry for name, entry in (self._provenance or {}).items() if name not in changes
        }
        return dataclasses.replace(self, _provenance=provenance, **changes)

    @classmethod
    def from_stored(cls, stored: Mapping[str, object]) -> Self:
        """Build the settings of a stored run or policy, independently of the current defaults.

        Unknown names in `stored` are ignored, and missing fields get their legacy value.
        """
        return cls(**cls.mark_stored_values(cls.get_legacy_values() | dict(stored)))

    @classmethod
    def mark_stored_values(cls, stored: Mapping[str, object]) -> JsonObject:
        """Return constructor arguments for `stored` that exempt it from the inactivity checks."""
        values = {
            name: validate_value(name, stored[name], annotation)
            for name, annotation in cls.get_field_types().items()
            if name in stored
        }
        return values | {"_provenance": {name: ("stored", value) for name, value in values.items()}}

    def get_given_values(self) -> JsonObject:
        """Return the JSON values of `given_names`."""
        given_names = self.given_names
        return {name: value for name, value in self.to_dict().items() if name in given_names}

    @classmethod
    def get_fields(cls) -> list[dataclasses.Field[object]]:
        """Return the dataclass fields that are settings."""
        return [field for field in dataclasses.fields(cls) if field.name != "_provenance"]

    @classmethod
    def get_field_types(cls) -> dict[str, object]:
        """Return the annotation of each setting."""
        return dict(_resolve_field_types(cls))  # type: ignore[arg-type]  # A class is hashable.

    @classmethod
    def pop_fields(cls, values: JsonObject) -> JsonObject:
        """Remove the settings of this class from `values`, and return them."""
        return {name: values.pop(name) for name in cls.get_field_types() if name in values}

    @classmethod
    def preset(cls, name: str, /, **changes: Any) -> Self:
        """Return the preset `name`, overridden by `changes`."""
        presets = {"default": {}, **cls.presets}
        reject_unknown_names([name], presets, "preset")
        return cls(**{**presets[name], **changes})

    def to_dict(self) -> JsonObject:
        """Return the settings as JSON values."""
        return convert_to_json({name: getattr(self, name) for name in self.get_field_types()})

    @classmethod
    def get_defaults(cls) -> JsonObject:
        """Return the default of each setting as a JSON value."""
        return convert_to_json({field.name: _get_default(field) for field in cls.get_fields()})

    @classmethod
    def get_legacy_values(cls) -> JsonObject:
        """Return the JSON value that each setting has in a run that is older than the setting."""
        declared = {
            field.name: field.metadata["legacy"]
            for field in cls.get_fields()
            if "legacy" in field.metadata
        }
        return cls.get_defaults() | convert_to_json(declared)


def _get_default(field: dataclasses.Field[object]) -> object:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return None if field.default is dataclasses.MISSING else field.default


@cache
def _resolve_field_types(settings_class: type[Settings]) -> dict[str, object]:
    hints = get_type_hints(
        settings_class, include_extras=True, format=annotationlib.Format.FORWARDREF
    )
    # A name that is imported only for type checking cannot be validated against.
    return {
        field.name: Any if _has_forward_reference(hints[field.name]) else hints[field.name]
        for field in settings_class.get_fields()
    }


def _has_forward_reference(annotation: object) -> bool:
    is_reference = isinstance(annotation, annotationlib.ForwardRef)
    return is_reference or any(map(_has_forward_reference, get_args(annotation)))


def convert_to_json(value: object) -> Any:
    """Return `value` as it would be after a round trip through JSON."""
    return msgspec.json.decode(msgspec.json.encode(value))
