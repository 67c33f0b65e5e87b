"""Speed and memory, as ratios to a baseline that is timed in the same run."""
