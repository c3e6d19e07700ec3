"""The Python argument that each command-line option stands for."""

import re
from collections.abc import Collection

FLAGS = {
    "--aircraft-yaw": "aircraft_yaw=True",
    "--all-ground": "all_ground=True",
    "--chips": 'task="classify"',
    "--dry-run": "dry_run=True",
    "--gcj02": "gcj02=True",
    "--masks": 'task="segment"',
    "--multispectral": "multispectral=True",
    "--no-map": "use_srt=False",
    "--overwrite": "overwrite=True",
    "--regions": "CrownSettings(regions=True)",
    "--scratch": "TrainSettings(scratch=True)",
    "--video": "video=True",
}
"""Options that take no value."""
RENAMED = {
    "-o": "output",
    "--annotations": "Predictions.annotations",
    "--arch": "TrainSettings.architecture",
    "--area-name": "AreaFile.name_fields",
    "--areas-crs": "AreaFile.crs",
    "--areas-encoding": "AreaFile.encoding",
    "--areas-layer": "AreaFile.layer",
    "--backbone": "TrainSettings.backbone",
    "--batch": "TrainSettings.batch",
    "--class": "classes",
    "--constant": "constants",
    "--crowns-crs": "CrownSettings.crs",
    "--ct": "LabResults.ct",
    "--data": "dataset",
    "--detections-crs": "DetectionFile.crs",
    "--detections-layer": "DetectionFile.layer",
    "--point-width": "DetectionFile.point_width",
    "--diseased-share": "CrownSettings.share",
    "--focal-length": "Aircraft.focal_length",
    "--folds": "Grid.folds",
    "--format": "formats",
    "--from": "TrainSettings.start",
    "--heading": "Aircraft.heading",
    "--name": "names",
    "--pitch": "Aircraft.pitch",
    "--rate": "TrainSettings.rate",
    "--result-column": "LabResults.column",
    "--row": "Grid.rows",
    "--score-field": "DetectionFile.score_field",
    "--target": "targets",
    "--weights": "TrainSettings.weights",
}
"""Any other option is the argument of the same name, as `--max-shift` is `max_shift`."""
_TRAINING = {"--bands": "TrainSettings.bands", "--target": "TrainSettings.targets"}
_CUTTING = {"--format": "label_format"}
_LAB = ("encoding", "grid", "target", "within")
BY_FUNCTION = {
    "compare_models": _TRAINING | {"--arch": "Grid.architectures", "--model": "models"},
    "cut_dataset": {f"--{name}": f"LabResults.{name}" for name in _LAB} | _CUTTING,
    "cut_survey": _CUTTING,
    "run_survey": {
        "--annotations": "DetectionFile.annotations",
        "--class-field": "DetectionFile.class_field",
        "--crown": "CrownSettings.width",
    },
    "train_model": _TRAINING | {"--device": "TrainSettings.device"},
    "watch_video": {"--height": "Aircraft.height"},
}
"""Options whose argument depends on the function that was called."""
_LISTS = ("bands", "classes", "formats", "inputs", "keep", "names", "stages", "targets")

SHELL_COMMAND = (
    r"`[a-z][^`]* -[^`]*`(?!\w)"  # in backticks
    r"|(?:(?<=: )|(?<=run )|^)wiltwatch [a-z]+ .*"  # at the end of a line
    r"|pip install .*|--nproc-\S+"  # other programs' options
)
OPTION = r"(?<![^\s(`])(?P<option>--[a-z][a-z0-9]*(?:-[a-z0-9]+)*|-o)(?=[.,;:)`]*(?:\s|$))"
_VALUE = r"(?: (?P<value>(?!--)[^\s`]+?)(?=[.,;)]*(?:\s|$)))?"
_PLACEHOLDERS = ("FILE", "FOLDER", "DIR", "DATASET", "NAME", "NAMES", "FIELD", "CLASS", "METRES")
_BEFORE_EXAMPLE = re.compile(r"(?:\b(?:use|add|give|writes|try) |\()$", re.IGNORECASE)
_NOT_VALUES = ("instead", "too", "again", "first", "there")


def argument_for(option: str, function: str = "") -> str:
    """Return the argument, or the `Class.field`, that an option with a value stands for."""
    renamed = RENAMED | BY_FUNCTION.get(function, {})
    return renamed.get(option) or option.removeprefix("--").replace("-", "_")


def name_arguments(message: str, function: str = "", files: Collection[str] = ()) -> str:
    """Replace a message's options. File names and quoted shell commands stay as they are."""
    names = [name for name in files if re.search(OPTION, name) and not re.fullmatch(OPTION, name)]
    kept = "|".join([*map(re.escape, sorted(names, key=len, reverse=True)), SHELL_COMMAND])
    parts = re.split(f"({kept})", message, flags=re.MULTILINE)
    parts[::2] = [_name_all(text, function) for text in parts[::2]]
    return "".join(parts)


def _name_all(text: str, function: str) -> str:
    def replace(match: re.Match[str]) -> str:
        option, word = match["option"], match["value"]
        owner, _, name = argument_for(option, function).rpartition(".")
        rest = f" {word}" if word else ""
        if option in FLAGS:
            code = FLAGS[option]
        else:
            value = None
            if word in _PLACEHOLDERS:
                rest = ""
            elif word and _is_example(match):
                value, rest = _literal(word, name), ""
            code = f"{name}={value}" if value else name
            if owner:
                code = f"{owner}({name}={value or '...'})"
        quoted = text[: match.start()].endswith("`")
        return f"{code}{rest}" if quoted else f"`{code}`{rest}"

    return re.sub(OPTION + _VALUE, replace, text)


def _is_example(match: re.Match[str]) -> bool:
    """Tell whether the word after an option is a value for it, and not the sentence going on."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    if before.endswith("as in ") or match["value"][0].isdigit():
        return True
    ends_clause = after[:1] in ("", ".", ",", ";", ")")
    return (
        ends_clause and match["value"] not in _NOT_VALUES and bool(_BEFORE_EXAMPLE.search(before))
    )


def _literal(word: str, name: str) -> str:
    """Write an option's value as Python takes it."""
    if name == "ranges":
        return f"[({word.replace(',', '), (').replace(':', ', ')})]"
    if name == "constants":
        key, _, number = word.partition("=")
        return f'{{"{key}": {number}}}'
    items = [item if re.fullmatch(r"-?[\d.]+", item) else f'"{item}"' for item in word.split(",")]
    return f"[{', '.join(items)}]" if name in _LISTS or len(items) > 1 else items[0]
