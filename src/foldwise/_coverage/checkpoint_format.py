"""Encode and decode the chunks of a study's checkpoint. docs/clusters.md specifies the format.

This module imports no learners or kernels, so that `Study.load` starts quickly.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import InputError
from .._formatting import format_count
from .._inference.methods import DEFAULT_METHOD, METHODS, get_required_scheme, is_method_supported
from .._metrics.base import Metric
from .._metrics.pointwise import ERROR_RATE, SQUARED_ERROR
from .._runtime.atomic import PathLike
from .._runtime.checkpoint import NamedArrays, from_json_array, read_checkpoint, to_json_array
from .trial_values import FIELD_COUNT, RowKey, TrialValues, format_failure_warning

JOB_NAME = "coverage"
SETUP_KEY = "setup"

# The stored JSON keys, and the fields of `StudySetup` and of `Metric` that they hold. A report reads no other field
# of the metric.
_SETUP_FIELDS_BY_KEY = {
    "populations": "population_descriptions",
    "sizes": "sample_sizes",
    "methods": "method_labels",
    "model": "model_name",
    "plan": "splitter_description",
    "metric": "metric",
    "default_method": "default_method",
    "is_holdout": "is_holdout",
    "own_plans": "fallback_splitter_descriptions",
    "without_replacement": "sizes_without_replacement",
    "is_timed": "is_time_ordered",
}
_METRIC_FIELDS_BY_KEY = {"name": "name", "title": "title", "is_share": "is_fraction", "best": "best"}

_UNKNOWN_METRIC = replace(SQUARED_ERROR, name="mse", title="Error")  # formats values as numbers, not percentages


class StudySetup(NamedTuple):
    """The description of a study that its report needs. A checkpoint stores it under `SETUP_KEY`."""

    population_descriptions: dict[str, str]  # by population name
    sample_sizes: Sequence[int]
    method_labels: Sequence[str]
    model_name: str
    splitter_description: str
    metric: Metric
    default_method: str | None = None
    is_holdout: bool = False
    fallback_splitter_descriptions: Mapping[str, str] = {}  # by the label of each method that does not support `cv`
    sizes_without_replacement: Mapping[str, Sequence[int]] = {}  # by population name
    is_time_ordered: bool = False

    @property
    def is_inferred(self) -> bool:
        """Whether the checkpoint stored no setup, so that the model, the splitter and the metric are unknown."""
        return self.default_method is None


class ChunkResult(NamedTuple):
    """The output of a chunk of trials."""

    values: np.ndarray  # float64 (method_count, FIELD_COUNT, trial_count); see `TrialValues`
    failure_reasons: list[str]  # the first reason why a sample was invalid, if any was

    @classmethod
    def from_arrays(cls, arrays: NamedArrays) -> Self:
        values = arrays["figures"]
        absent_field_count = FIELD_COUNT - values.shape[1]
        if absent_field_count:  # release 0.1.0 stored no `true_value_variance`, which was always 0
            values = np.pad(values, [(0, 0), (0, absent_field_count), (0, 0)])
        return cls(values, arrays["reasons"].tolist())

    def to_arrays(self) -> NamedArrays:
        return {"figures": self.values, "reasons": np.array(self.failure_reasons, str)}


class StoredChunk(NamedTuple):
    """A chunk in a checkpoint: the fields of its key, and its result."""

    scenario_index: int
    trials: range
    formula_versions: np.ndarray  # int (method_count,): 0 for a method that the chunk did not compute
    result: ChunkResult

    @property
    def method_indices(self) -> list[int]:
        """The methods that the chunk computed."""
        return np.flatnonzero(self.formula_versions).tolist()


class StoredStudy(NamedTuple):
    level: float
    seed: int
    warnings: tuple[str, ...]
    setup: StudySetup
    values_by_row: dict[RowKey, TrialValues]


def make_chunk_key(scenario_index: int, trials: range, formula_versions: np.ndarray) -> str:
    """Return a key such as "3/100-200/2.0.1"."""
    versions_text = ".".join(map(str, formula_versions))
    return f"{scenario_index}/{trials.start}-{trials.stop}/{versions_text}"


def iter_stored_chunks(arrays_by_key: Mapping[str, NamedArrays]) -> Iterator[StoredChunk]:
    """Decode the chunks of trials in the output of `Checkpoint.read_chunks`."""
    for key, arrays in arrays_by_key.items():
        if key == SETUP_KEY:
            continue
        result = ChunkResult.from_arrays(arrays)
        scenario_text, trials_text, *optional_fields = key.split("/")
        start, stop = map(int, trials_text.split("-"))
        if optional_fields:
            formula_versions = np.array(optional_fields[0].split("."), int)
        else:  # release 0.1.0 stored no versions, which were all 1
            formula_versions = np.ones(len(result.values), int)
        yield StoredChunk(int(scenario_text), range(start, stop), formula_versions, result)


def encode_setup(setup: StudySetup, warnings: list[str]) -> NamedArrays:
    content = {key: getattr(setup, field) for key, field in _SETUP_FIELDS_BY_KEY.items()}
    content["metric"] = {key: getattr(setup.metric, field) for key, field in _METRIC_FIELDS_BY_KEY.items()}
    content["warnings"] = warnings
    return {"json": to_json_array(content)}


def _decode_setup(arrays: NamedArrays) -> tuple[StudySetup, list[str]]:
    """Return the arguments of `encode_setup`. A field that an earlier release did not store gets its default."""
    content = from_json_array(arrays["json"])
    setup_fields = {field: content[key] for key, field in _SETUP_FIELDS_BY_KEY.items() if key in content}
    metric_fields = {field: content["metric"][key] for key, field in _METRIC_FIELDS_BY_KEY.items()}
    setup_fields["metric"] = replace(SQUARED_ERROR, **metric_fields)
    return StudySetup(**setup_fields), content["warnings"]


def _infer_setup(settings: Mapping[str, Any]) -> StudySetup:
    """Make a setup from the manifest's `settings`, for a checkpoint of release 0.1.0, which stored none.

    The metric is known to be the error rate only if one of the methods does not support the squared error.
    """
    named_methods = [label for label in settings["methods"] if label != DEFAULT_METHOD and label in METHODS]
    supports_squared_error = all(
        is_method_supported(method, get_required_scheme(method), SQUARED_ERROR) for method in named_methods
    )
    return StudySetup(
        population_descriptions={name: "as stored" for name, _digest in settings["populations"]},
        sample_sizes=settings["n"],
        method_labels=settings["methods"],
        model_name="the stored model",
        splitter_description="the stored plan",
        metric=_UNKNOWN_METRIC if supports_squared_error else ERROR_RATE,
    )


def read_stored_study(directory: PathLike, use_oldest_formula: bool) -> StoredStudy:
    """Read the finished trials in a checkpoint.

    A result row can be stored under several formula versions. Unless `use_oldest_formula`, the version with the most
    trials is used, and the newest among equals.
    """
    manifest, arrays_by_key = read_checkpoint(directory)
    settings = manifest["settings"]
    if settings.get("job") != JOB_NAME:
        raise InputError(
            f"The checkpoint {directory} is not that of a coverage study; to get its results, repeat the call that "
            "created it."
        )
    chunks = sorted(iter_stored_chunks(arrays_by_key), key=lambda chunk: (chunk.scenario_index, chunk.trials.start))
    if not chunks:
        raise InputError(f"The checkpoint {directory} has no finished trials; repeat the call that created it.")

    if SETUP_KEY in arrays_by_key:
        setup, warnings = _decode_setup(arrays_by_key[SETUP_KEY])
    else:
        setup = _infer_setup(settings)
        warnings = []
    scenario_keys = [(name, n) for name in setup.population_descriptions for n in setup.sample_sizes]
    for scenario_index, reason in _find_first_failure_reasons(chunks).items():
        population_name, n = scenario_keys[scenario_index]
        warnings.append(format_failure_warning(population_name, n, reason))

    values_by_row = {}
    outdated_row_count = 0
    for (scenario_index, method_index), row_chunks in sorted(_group_chunks_by_row(chunks).items()):
        newest_first = _concatenate_by_formula_version(row_chunks, method_index)
        values = newest_first[-1] if use_oldest_formula else max(newest_first, key=lambda values: values.trial_count)
        if values is not newest_first[0]:
            outdated_row_count += 1
        population_name, n = scenario_keys[scenario_index]
        values_by_row[RowKey(population_name, n, setup.method_labels[method_index])] = values
    if outdated_row_count and not use_oldest_formula:
        warnings.append(
            f"Showing {format_count(outdated_row_count, 'row')} by an earlier formula, as it has more finished trials."
        )
    return StoredStudy(settings["level"], manifest["seed"], tuple(dict.fromkeys(warnings)), setup, values_by_row)


def _find_first_failure_reasons(chunks: list[StoredChunk]) -> dict[int, str]:
    """Return the first failure reason in `chunks` of each scenario that has one, by scenario index."""
    reasons: dict[int, str] = {}
    for chunk in chunks:
        if chunk.result.failure_reasons:
            reasons.setdefault(chunk.scenario_index, chunk.result.failure_reasons[0])
    return reasons


def _group_chunks_by_row(chunks: list[StoredChunk]) -> dict[tuple[int, int], list[StoredChunk]]:
    """Return the chunks that computed each (scenario index, method index)."""
    chunks_by_row = defaultdict(list)
    for chunk in chunks:
        for method_index in chunk.method_indices:
            chunks_by_row[chunk.scenario_index, method_index].append(chunk)
    return chunks_by_row


def _concatenate_by_formula_version(chunks: list[StoredChunk], method_index: int) -> list[TrialValues]:
    """Return one method's values under each of its formula versions in `chunks`, newest first."""
    chunks_by_version = defaultdict(list)
    for chunk in chunks:
        chunks_by_version[chunk.formula_versions[method_index]].append(chunk)
    versions = sorted(chunks_by_version, reverse=True)
    return [_concatenate_trials(chunks_by_version[version], method_index) for version in versions]


def _concatenate_trials(chunks: list[StoredChunk], method_index: int) -> TrialValues:
    """Return one method's values in trial order, with each trial once even if `chunks` overlap."""
    trials = np.concatenate([np.arange(chunk.trials.start, chunk.trials.stop) for chunk in chunks])
    values = np.hstack([chunk.result.values[method_index] for chunk in chunks])
    _, first_occurrences = np.unique(trials, return_index=True)
    return TrialValues(*values[:, first_occurrences])
