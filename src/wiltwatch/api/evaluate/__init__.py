"""Score a model on labelled pictures, or a survey against known trees."""
