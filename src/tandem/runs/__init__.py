"""The life cycle of a run: training, evaluation, checkpoints, resumption and loading."""
