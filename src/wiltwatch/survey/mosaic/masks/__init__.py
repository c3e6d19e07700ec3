"""Turn a mask model's output into crowns and verdicts."""
