"""The run directory: its files, and creating or resuming a run."""
