"""`sweeprun search`: from a template and ranges to the best body."""
