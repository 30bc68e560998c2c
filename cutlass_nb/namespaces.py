"""Public namespaces, such as `cn.layout`, that import each name when it is first used."""

import ast
import sys
from importlib import import_module
from typing import Any


def import_on_demand(name: str) -> None:
    """Makes the imports under a module's `if TYPE_CHECKING:` happen at run time too, each when its name is first used.

    Editors and type checkers see ordinary imports, and a program loads only the parts of the package that it uses.
    The `lazy_loader` library does the same for a package's own submodules only, while `cn.layout.parse` and its like
    are defined in other packages.
    """
    module: Any = sys.modules[name]
    imports = (node for node in ast.walk(ast.parse(module.__loader__.get_source(name))) if type(node) is ast.ImportFrom)
    origins = {alias.asname or alias.name: (str(node.module), alias.name) for node in imports for alias in node.names}

    def load(attribute: str) -> Any:
        if attribute not in origins:
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}", name=attribute, obj=module)
        origin, original = origins[attribute]
        value = import_module(f"{name}.{original}") if origin == name else getattr(import_module(origin), original)
        setattr(module, attribute, value)
        return value

    module.__getattr__ = load
    module.__dir__ = lambda: module.__all__
