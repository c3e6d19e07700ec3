"""Survey an orthomosaic or a satellite scene window by window."""
