"""Jobs that run without Ray: distillation, pruning, ablations, game export and the dry run."""
