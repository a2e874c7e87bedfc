"""The graph network and its input features. Nothing here imports JAX or SCIP."""
