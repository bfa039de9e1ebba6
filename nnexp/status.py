"""How a run ended. The codes are stored in results, so they never change."""

RUNNING, CONVERGED, STOPPED, MAX_EPOCHS, DIVERGED = range(5)
STATUSES = ("running", "converged", "stopped", "max_epochs", "diverged")
