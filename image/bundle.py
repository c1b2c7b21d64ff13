"""Builds /.witnessbox: a Python that runs the supervisor in any Linux image and takes nothing from that image.

    /.witnessbox/lib/ld.so --library-path /.witnessbox/lib /.witnessbox/bin/python3 -I -S -m witnessbox.sandbox

The folder is copied and started in every pod, so it has few files, and none needs compiling or decompressing.
Run inside the image build: `bundle.py runtime`, then `bundle.py supervisor PACKAGE_FOLDER`.
"""

import importlib.util
import marshal
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterable
from pathlib import Path

BUNDLE = Path("/.witnessbox")
LIB = BUNDLE / "lib"
MODULES = LIB / "modules"  # Native code cannot be imported from an archive.
STDLIB_ZIP = LIB / "stdlib.zip"
SUPERVISOR_ZIP = LIB / "supervisor.zip"
STDLIB = Path(sysconfig.get_path("stdlib"))

EXTENSIONS = ["_asyncio", "_contextvars", "_ctypes", "_json", "_queue", "_typing", "mmap", "resource", "termios"]
LEFT_OUT = re.compile(
    r"""(
        __phello__ | _?_?sysconfig.* | _aix_support | _distutils_system_mod | _osx_support | _pydecimal | _pyio | aifc
      | antigravity | asynchat | asyncore | bdb | cProfile | cgi | cgitb | chunk | cmd | config-.* | crypt | curses
      | dbm | decimal | difflib | distutils | doctest | email | ensurepip | fractions | ftplib | html | http | idlelib
      | imaplib | imghdr | lib2to3 | mailbox | mailcap | modulefinder | multiprocessing | nntplib | optparse | pdb
      | pickletools | plistlib | poplib | profile | pstats | pyclbr | pydoc | pydoc_data | shelve | site
      | sitecustomize | smtpd | smtplib | sndhdr | sqlite3 | ssl | statistics | sunau | telnetlib | test | this
      | tkinter | tomllib | trace | turtle | turtledemo | unittest | venv | wave | webbrowser | wsgiref | xdrlib
      | xml | xmlrpc | zipapp | zoneinfo | bz2 | lzma | importlib/metadata | urllib/(request|robotparser)
      | encodings/(big5|cp932|cp949|cp950|euc_|gb|hz|iso2022|johab|shift_jis)\w*
    )(/|\.py$)""",
    re.VERBOSE,
)
# Through these files, the surrounding image could make glibc load that image's code into the supervisor.
IGNORED_FILES = {"ld.so": b"/etc/ld.so.preload", "libc.so.6": b"/etc/nsswitch.conf"}


def build_runtime() -> None:
    python = Path(sys.executable).resolve()
    write(BUNDLE / "bin/python3", python.read_bytes(), mode=0o755)
    # This file replaces every other way in which Python finds its modules.
    write(BUNDLE / "bin/python3._pth", f"{STDLIB_ZIP}\n{SUPERVISOR_ZIP}\n{MODULES}\n".encode())

    names = (source.relative_to(STDLIB) for source in STDLIB.rglob("*.py"))
    pack(STDLIB_ZIP, STDLIB, (name for name in names if not LEFT_OUT.match(str(name))), optimize=2)
    for name in EXTENSIONS:
        if name not in sys.builtin_module_names:
            write(MODULES / f"{name}.so", origin(name).read_bytes())
    for source in origin("yaml").parent.glob("*.py"):
        write(MODULES / "yaml" / f"{source.stem}.pyc", bytecode(source, f"yaml/{source.name}", optimize=2))
    write(MODULES / "yaml/_yaml.so", origin("yaml._yaml").read_bytes())

    copy_libraries([python, *MODULES.rglob("*.so")])
    write(BUNDLE / "sealed/termination-log", b"")
    (BUNDLE / "sealed").chmod(0o700)


def build_supervisor(package: Path) -> None:
    files = (file.relative_to(package.parent) for file in package.rglob("*") if file.is_file())
    pack(SUPERVISOR_ZIP, package.parent, files, optimize=0)


def copy_libraries(programs: list[Path]) -> None:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    libraries = {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
    # glibc opens this one by name when a thread is ended, so ldd does not list it.
    libraries.add(Path("/lib", sysconfig.get_config_var("MULTIARCH"), "libgcc_s.so.1"))
    for library in libraries:
        name = "ld.so" if library.name.startswith("ld-") else library.name
        content = library.read_bytes()
        if path := IGNORED_FILES.get(name):
            if path not in content:
                sys.exit(f"{library} no longer names {path.decode()}; review IGNORED_FILES")
            content = content.replace(path, bytes(BUNDLE / "none").ljust(len(path), b"\0"))
        write(LIB / name, content, mode=0o755)


def pack(archive: Path, root: Path, names: Iterable[Path], optimize: int) -> None:
    archive.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(archive, "w") as packed:
        for name in sorted(names):
            if name.suffix == ".py":
                packed.writestr(zipfile.ZipInfo(f"{name}c"), bytecode(root / name, str(name), optimize))
            else:
                packed.writestr(zipfile.ZipInfo(str(name)), (root / name).read_bytes())


def bytecode(source: Path, name: str, optimize: int) -> bytes:
    # An absolute name keeps tracebacks from quoting a file of the same name in the working directory.
    code = compile(source.read_bytes(), str(LIB / name), "exec", dont_inherit=True, optimize=optimize)
    unchecked = (1).to_bytes(4, "little") + bytes(8)  # PEP 552: never compared with a source file.
    return importlib.util.MAGIC_NUMBER + unchecked + marshal.dumps(code)


def origin(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        sys.exit(f"{module} is not installed")
    return Path(spec.origin)


def write(path: Path, content: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(mode)


if __name__ == "__main__":
    os.umask(0o022)
    match sys.argv[1:]:
        case ["runtime"]:
            build_runtime()
        case ["supervisor", package]:
            build_supervisor(Path(package))
        case _:
            sys.exit(__doc__)
