"""The application: command line, configuration, the farm and what it reports."""
