"""`kosumi stop`."""

from kosumi.cli.options import RunPath


def stop_run(directory: RunPath) -> None:
    """Stop a run cleanly, as Ctrl-C does, and wait for it. Does nothing if the run is not live."""
    from kosumi.run.directory import RunDirectory
    from kosumi.run.shutdown import stop_driver

    run = RunDirectory(directory)
    if run.exists() and run.is_live():
        stop_driver(run)
        print(f"Stopped the run in {directory}")
    else:
        print(f"No run is live in {directory}")
