"""Find the user's own modules, and the libraries, that some code imports."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from modulefinder import ModuleFinder
from pathlib import Path
from types import CodeType

_PRODUCT_PACKAGES = ("kubetune", "kubetune_core", "kubetune_worker")
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def is_user_file(path: Path) -> bool:
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not is_installed and not path.is_relative_to(_STANDARD_LIBRARY)


def is_user_code(code: CodeType) -> bool:
    return not code.co_filename.startswith("<frozen") and is_user_file(Path(code.co_filename))


def is_user_module(name: str) -> bool:
    """Return whether a loaded module is the main script or another file that the user can edit."""
    if name == "__main__":
        return True
    file = getattr(sys.modules.get(name), "__file__", None)
    return bool(file) and name.partition(".")[0] not in _PRODUCT_PACKAGES and is_user_file(Path(str(file)))


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@dataclass
class ImportScanner:
    """Follow import statements without running them, so that an import inside a function counts too."""

    search_path: list[str]
    # The user's source files, by module name.
    user_files: dict[str, Path] = field(default_factory=dict)
    # The top-level names of all other modules that those files import.
    library_names: set[str] = field(default_factory=set)
    _visited_names: set[str] = field(default_factory=set)

    def add_module(self, name: str) -> None:
        if name in self._visited_names or name == "__main__":
            return
        self._visited_names.add(name)
        top_level_name = name.partition(".")[0]
        if top_level_name in sys.stdlib_module_names or top_level_name in _PRODUCT_PACKAGES:
            return
        parent_name = name.rpartition(".")[0]
        if parent_name:
            self.add_module(parent_name)
        origin = self._find_origin(name)
        if origin is None:
            return
        if not is_user_file(origin):
            self.library_names.add(top_level_name)
            return
        self.user_files[name] = origin
        self.add_script(origin, package=name if origin.stem == "__init__" else parent_name)

    def add_script(self, path: Path, package: str = "") -> None:
        try:
            code = compile(path.read_bytes(), path, "exec")
        except SyntaxError, ValueError:
            # An extension module, or a file that will fail with its own message when it is imported.
            return
        self.add_code(code, package)

    def add_code(self, code: CodeType, package: str = "") -> None:
        for name in _list_imported_names(code, package):
            self.add_module(name)

    def _find_origin(self, name: str) -> Path | None:
        if loaded_file := getattr(sys.modules.get(name), "__file__", None):
            return Path(loaded_file)
        # Unlike importlib.util.find_spec, this does not import the parent packages.
        search_path = self.search_path
        spec: ModuleSpec | None = None
        for part in name.split("."):
            spec = PathFinder.find_spec(part, search_path)
            if spec is None:
                return None
            search_path = [str(Path(directory, part)) for directory in search_path]
        return Path(spec.origin) if spec and spec.origin else None


def get_library_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the versions of those of the named libraries that are loaded and have one."""
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(names)}
    return {name: str(version) for name, version in versions.items() if isinstance(version, str)}


def _list_imported_names(code: CodeType, package: str) -> Iterator[str]:
    """Yield every module name that `code` may import. In `from a import b`, `a.b` may be a module."""
    for operation, arguments in ModuleFinder().scan_opcodes(code):
        if operation == "absolute_import":
            member_names, name = arguments
        elif operation == "relative_import":
            level, member_names, name = arguments
            try:
                name = resolve_name("." * level + name, package)
            except ImportError:
                continue
        else:
            continue
        yield name
        for member_name in member_names or ():
            yield f"{name}.{member_name}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_imported_names(constant, package)
