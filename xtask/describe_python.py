"""Prints the interpreter's path, a tag for its build folder, and whether it has a library to embed."""

import os
import pathlib
import sys
import sysconfig
import zlib

if sys.implementation.name != "cpython" or tuple(sys.version_info) < (3, 11):
    sys.exit(f"this is {sys.implementation.name} {sys.version.split()[0]}")

version, folder = sysconfig.get_config_vars("LDVERSION", "LIBDIR")
print(sys.executable)
print(f"{version or sysconfig.get_python_version()}-{zlib.crc32(os.fsencode(sys.base_prefix)):08x}")
print(
    os.name == "nt"
    or any(pathlib.Path(folder, f"libpython{version}.{end}").exists() for end in ("so", "dylib"))
)
