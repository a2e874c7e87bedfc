"""Generate settings.md from the settings dataclasses. Run it after changing a setting."""

from collections import defaultdict
from pathlib import Path

from tandem import algorithms
from tandem.branching.training.settings import BranchingRunOptions, BranchingSettings
from tandem.runs.options import RunOptions
from tandem.settings import Settings, get_choices
from tandem.sweeps.options import SweepOptions

INTRODUCTION = """# Settings

Each setting is a keyword in Python and a flag on the command line: `batch_size` is \
`--batch-size`. All except the sweep settings are also keys of a \
[settings file](training.md#settings-files). `docs/write_settings.py` generates this page.
"""
TABLE_HEADER = "| Setting | Default | Meaning |\n|---|---|---|\n"


def format_default(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def render_row(classes: dict[str, type[Settings]], name: str) -> str:
    """Return the row of the setting `name`, with its most common default among `classes` first."""
    fields = {label: cls.__dataclass_fields__[name] for label, cls in classes.items()}
    labels_by_default = defaultdict(list)
    for label, field in fields.items():
        labels_by_default[format_default(field.default)].append(label)
    common_default, *other_defaults = sorted(
        labels_by_default, key=lambda default: -len(labels_by_default[default])
    )
    overrides = [f"{', '.join(labels_by_default[value])}: {value}" for value in other_defaults]
    label = labels_by_default[common_default][0]
    help_text = fields[label].metadata["help"]
    if len(choices := get_choices(classes[label].get_field_types()[name])) > 1:
        help_text += f" One of: {', '.join(choices)}."
    return f"| `{name}` | {'; '.join([common_default, *overrides])} | {help_text} |\n"


def render_rows(cls: type[Settings]) -> str:
    return "".join(render_row({"": cls}, name) for name in cls.get_field_types())


def render_algorithm_sections() -> dict[str, str]:
    """Return table rows by section title, with one section per set of algorithms."""
    classes = {name: algorithms.get_algorithm_class(name) for name in algorithms.NAMES}
    labels_by_setting = defaultdict(list)
    for label, cls in classes.items():
        for field in cls.get_fields():
            labels_by_setting[field.name, field.metadata["help"]].append(label)
    sections = defaultdict(str)
    for (name, _), labels in sorted(labels_by_setting.items(), key=lambda item: -len(item[1])):
        title = "Every algorithm" if len(labels) == len(classes) else ", ".join(labels)
        sections[title] += render_row({label: classes[label] for label in labels}, name)
    return sections


def render_page() -> str:
    sections = {
        "A run": render_rows(RunOptions),
        **render_algorithm_sections(),
        "A sweep": render_rows(SweepOptions),
        "A branching run": render_rows(BranchingRunOptions),
        "Learning to branch": render_rows(BranchingSettings),
    }
    tables = (f"\n## {title}\n\n{TABLE_HEADER}{rows}" for title, rows in sections.items())
    return INTRODUCTION + "".join(tables)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(render_page(), "utf-8")
