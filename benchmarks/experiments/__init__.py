"""Experiments. A `tabulate_*` function yields a table, and a `measure_*` one runs in a worker."""
