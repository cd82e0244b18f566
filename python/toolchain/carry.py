"""Gives the extension private copies of the libraries that conda-forge has only as shared ones.

    carry.py EXTENSION LIBRARY_FOLDER

A new file name alone, as auditwheel gives, is not enough: the loader binds a symbol to the first
global library that has its name, which may be another version's. So the symbols are renamed too.
"""

import sys
from pathlib import Path

from lief import ELF

CARRIED = "libhwy", "libsimdjson", "libpng"
PREFIX = "rankmeter_"
FOLDER = "_libraries"
SHN_UNDEF, SHN_ABS = 0, 0xFFF1


def read(path: Path) -> ELF.Binary:
    """The library, without the paths that lead into the toolchain."""
    binary = ELF.parse(path)
    if binary is None:
        sys.exit(f"{path} is not a shared library")
    binary.remove(ELF.DynamicEntry.TAG.RPATH)
    binary.remove(ELF.DynamicEntry.TAG.RUNPATH)
    return binary


def rename_library(binary: ELF.Binary, old: str, new: str) -> None:
    """Wherever `binary` names that library: as itself, or as one that it needs."""
    for entry in (*binary.dynamic_entries, *binary.symbols_version_requirement):
        named = ELF.DynamicSharedObject, ELF.DynamicEntryLibrary, ELF.SymbolVersionRequirement
        if isinstance(entry, named) and entry.name == old:
            entry.name = new


def rename_symbols(library: ELF.Binary, user: ELF.Binary) -> None:
    """An absolute symbol is the name of a version, and stays."""
    own = [symbol for symbol in library.dynamic_symbols if symbol.shndx not in (SHN_UNDEF, SHN_ABS)]
    names = {symbol.name for symbol in own} - {""}
    for symbol in (*own, *user.dynamic_symbols):
        if symbol.name in names:
            symbol.name = f"{PREFIX}{symbol.name!s}"


def drop_need_of_gcc_12(highway: ELF.Binary) -> None:
    """libgcc_s has this conversion only from GCC 12 on. Highway's debug printer alone calls it."""
    symbol = highway.get_dynamic_symbol("__extendhfdf2")
    versions = highway.find_version_requirement("libgcc_s.so.1")
    if symbol and symbol.symbol_version and versions:
        symbol.name = "abort"
        symbol.symbol_version.as_global()
        versions.remove_aux_requirement("GCC_12.0.0")


def carry(source: Path, extension: ELF.Binary, folder: Path) -> None:
    library = read(source)
    private = source.name.replace("lib", f"lib{PREFIX}", 1)
    rename_library(library, source.name, private)
    rename_library(extension, source.name, private)
    rename_symbols(library, extension)
    if source.name.startswith("libhwy"):
        drop_need_of_gcc_12(library)
    library.write(str(folder / private))


def main(path: Path, libraries: Path) -> None:
    extension = read(path)
    folder = path.parent / FOLDER
    folder.mkdir(exist_ok=True)
    for name in map(str, extension.libraries):
        if name.startswith(CARRIED):
            carry(libraries / name, extension, folder)
    extension.add(ELF.DynamicEntryRpath(f"$ORIGIN/{FOLDER}"))
    extension.write(str(path))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
