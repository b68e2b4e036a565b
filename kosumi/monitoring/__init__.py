"""Status, health checks, metrics, logging and the HTML report."""
