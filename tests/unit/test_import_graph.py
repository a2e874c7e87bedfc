"""import-linter checks cycles among siblings. This also covers those through an `__init__.py`."""

from graphlib import TopologicalSorter

import grimp


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("tandem", cache_dir=None)  # Includes type-checking imports.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the modules.
