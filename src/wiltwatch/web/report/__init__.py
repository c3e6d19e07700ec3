"""The report, which is one HTML file."""
