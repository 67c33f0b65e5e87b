"""The lake, and the readers of users' data."""
