"""The learner: the training step, its loss and optimizers, checkpoints and model compression."""
