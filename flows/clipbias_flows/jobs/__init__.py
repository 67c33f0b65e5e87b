"""Jobs: plain functions that plan their shards, do them and publish a run."""
