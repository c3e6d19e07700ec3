"""The app: `serve` runs its page, and `worker` does one of its jobs."""
