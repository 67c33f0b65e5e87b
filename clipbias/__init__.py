"""The methods of clipbias: arrays and tensors in and out. Jobs are in `clipbias_flows`."""
