"""The network: its specification, input features, blocks, heads and cost."""
