"""`kosumi rollback`."""

from typing import Annotated

from typer import Option

from kosumi.cli.options import RunPath


def roll_back(
    directory: RunPath,
    model_number: Annotated[
        int, Option("--to", metavar="N", min=0, help="Number of a model in the run's models/.")
    ],
) -> None:
    """Make an earlier model the best model and the learner's weights. Deletes nothing."""
    from kosumi.run.directory import RunDirectory
    from kosumi.run.rollback import roll_back_run

    copy_number = roll_back_run(RunDirectory.open_existing(directory), model_number)
    print(
        f"The best model is now model {copy_number}, a copy of model {model_number}. "
        "Training will resume from its weights.\n"
        f"To return to the previous best model, use --to {copy_number - 1}."
    )
