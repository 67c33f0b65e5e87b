"""One TOML file as a pipeline: reading it, checking it, and serving it on a schedule."""
