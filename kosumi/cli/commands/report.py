"""`kosumi report`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def write_report(
    directories: Annotated[
        list[Path], Option("--run", metavar="DIR", help="Run directory. Repeat it to compare runs.")
    ],
    tournament_directory: Annotated[
        Path | None,
        Option("--tournament", metavar="DIR", help="Compare by this tournament's ratings."),
    ] = None,
    output_path: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="FILE",
            help="Default: report.html in the run directory, or ./comparison.html.",
        ),
    ] = None,
) -> None:
    """Write a self-contained HTML report on a run, or a comparison of several."""
    from go_engine.common.files import write_atomically
    from kosumi.monitoring.report.comparison import render_comparison
    from kosumi.monitoring.report.page import render_report
    from kosumi.run.directory import RunDirectory
    from kosumi.run.tournament_log import TournamentLog

    runs = {str(directory): RunDirectory.open_existing(directory) for directory in directories}
    tournament = TournamentLog.open_existing(tournament_directory) if tournament_directory else None
    if tournament or len(runs) > 1:
        page = render_comparison(runs, tournament)
        output_path = output_path or Path("comparison.html")
    else:
        [run] = runs.values()
        page = render_report(run)
        output_path = output_path or run.path / "report.html"
    write_atomically(output_path, page.encode(errors="replace"))
    print(f"Wrote {output_path}")
