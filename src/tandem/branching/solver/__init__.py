"""The interface to SCIP: reading instances, the branching plug-in and worker processes."""
