"""The headings and cells that people type in sheets."""
