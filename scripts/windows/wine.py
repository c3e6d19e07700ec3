"""A Windows of its own under Wine, in a work folder."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from tools import run


class Wine:
    """Runs Windows programs, with a second drive D: beside C:."""

    def __init__(self, work: Path) -> None:
        self.prefix = work / "wine"
        self.c, self.d = self.prefix / "drive_c", self.prefix / "drive_d"
        self.home = self.c / "users" / getpass.getuser()
        self.environment = os.environ | {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe,winemenubuilder.exe,mscoree,mshtml=d",
            "KMP_AFFINITY": "disabled",  # torch's OpenMP would ask what Wine 8 cannot answer
            "LC_ALL": "C.UTF-8",  # for Chinese names on Linux's side
        }
        # Wine's services start once, and stay until `stop`.
        self.prefix.mkdir(exist_ok=True)
        for command in (["wineserver", "--persistent"], ["wine", "wineboot"]):
            subprocess.call(command, env=self.environment, stdout=DEVNULL, stderr=DEVNULL)
        if not self.d.exists():
            self.run("winecfg", "-v", "win10")
            self._add_libraries(work)
            self.d.mkdir()
            (self.prefix / "dosdevices/d:").symlink_to(self.d)

    def _add_libraries(self, work: Path) -> None:
        """Add what Wine 8 lacks: Windows 10's C runtime, and the random numbers that Rust uses."""
        system, exports = self.c / "windows/system32", work / "bcryptprimitives.def"
        shutil.copy(work / "conda/ucrtbase.dll", system)
        exports.write_text("EXPORTS\nProcessPrng=advapi32.SystemFunction036\n", "ascii")
        library = system / "bcryptprimitives.dll"
        run("ld", "-m", "i386pep", "--shared", "--entry", "0", "-o", library, exports)

    def name(self, path: Path) -> str:
        """Return what Windows calls a path."""
        drives = {"C": self.c, "D": self.d, "Z": Path("/")}
        letter = next(letter for letter, root in drives.items() if path.is_relative_to(root))
        return f"{letter}:\\" + "\\".join(path.relative_to(drives[letter]).parts)

    def start(self, *command: object, **options) -> subprocess.Popen:
        """Start a program. Paths in the command are translated."""
        words = [self.name(word) if isinstance(word, Path) else str(word) for word in command]
        # Under Wine 8, Python starts only if its output is a pipe or a terminal.
        streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT, "encoding": "utf-8"}
        return subprocess.Popen(["wine", *words], **{"env": self.environment, **streams, **options})

    def run(self, *command: object, status: int = 0, **options) -> str:
        """Return what a program prints, and check its exit status."""
        with self.start(*command, pipesize=2**20, **options) as program:
            program.wait()
            os.set_blocking(program.stdout.fileno(), False)  # Wine's desktop may keep the pipe open
            said = (program.stdout.buffer.read() or b"").decode(errors="replace")
        if program.returncode != status:
            raise RuntimeError(f"{command} ended with {program.returncode}:\n{said[-3000:]}")
        return said

    def stop(self) -> None:
        """End every program of this Windows."""
        subprocess.run(["wineserver", "--kill"], env=self.environment, check=False)


def avoid_gaps(python: Path) -> Path:
    """Keep a copy of Python from calling CopyFile2, which Wine 8 lacks. Return the added file."""
    path = python / "Lib/site-packages/wine.pth"
    path.write_text("import _winapi; vars(_winapi).pop('CopyFile2', None)", "ascii")
    return path
