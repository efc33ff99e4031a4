"""`foldwise fit`: fit naive Bayes to a file of any size, and save the model."""

from typing import TYPE_CHECKING

import click

from .. import options
from ..cluster import open_executor
from ..output import print_json, print_report

if TYPE_CHECKING:
    from ..._data.diagnostics import DataDescription
    from ..._naive_bayes.model import BayesModel


@click.command("fit")
@click.argument("file")
@options.target
@click.option("--out", "model_path", metavar="MODEL", required=True, help="Path to save the model to, as JSON.")
@click.option(
    "--model", "preset", type=click.Choice(["bayes", "bayes-kernel"]), default="bayes", help="Preset.  [default: bayes]"
)
@click.option("--alpha", default=1.0, show_default=True, help="Pseudocount added to every category.")
@click.option("--variance-prior", default=1.0, show_default=True, help="Weight of the pooled variance, in rows.")
@options.scheduler
@options.jobs
@options.as_json
@options.file_format_and_features
def run_fit(
    file: str,
    target: str,
    model_path: str,
    preset: str,
    alpha: float,
    variance_prior: float,
    scheduler_address: str | None,
    n_jobs: int,
    as_json: bool,
    make_file: options.FileFactory,
) -> None:
    """Fit naive Bayes to FILE, save it and print its summary."""
    from ..._data.dataset import Roles
    from ..._data.diagnostics import DataProfile
    from ..._data.inputs import open_data
    from ..._naive_bayes.fitting import fit_batches
    from ..._naive_bayes.saving import save_model
    from ..._naive_bayes.settings import BayesSettings
    from ..._runtime.atomic import check_output_path

    check_output_path(model_path, [file])
    input_file = make_file(file)
    settings = BayesSettings(alpha, variance_prior, kinds="kernel" if preset == "bayes-kernel" else None)
    with open_executor(scheduler_address) as executor:
        if executor is None:
            source = open_data(input_file, Roles(target), settings.kinds, for_fit=True)
            profile = DataProfile(source)
            model = fit_batches(source, profile.watch, settings, n_jobs)
            description = profile.describe(model.schema)
        else:
            from ..._naive_bayes.distributed import fit_on_executor

            model, description = fit_on_executor(executor, input_file, Roles(target), settings, input_file.guess)
    save_model(model, model_path)
    _print_summary(model, description, model_path, as_json)


def _print_summary(model: "BayesModel", description: "DataDescription", model_path: str, as_json: bool) -> None:
    from ..._formatting import format_warnings, to_json_value
    from ..._naive_bayes.summary import ModelSummary

    summary = ModelSummary(model)
    if as_json:
        content = {
            "model": model_path,
            **description.to_dict(),
            "warnings": description.warnings,
            "classes": summary.classes,
            "priors": summary.priors,
            "summary": summary.rows,
        }
        print_json(to_json_value(content))
    else:
        heading = [*description.lines(), f"Predicting {description.origin.target}; saved to {model_path}"]
        summary_blocks = summary._build_report()[1:]  # `heading` replaces the summary's first block
        print_report([heading, format_warnings(description.warnings), *summary_blocks])
