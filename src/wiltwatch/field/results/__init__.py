"""Read what crews report and record it in the survey."""
