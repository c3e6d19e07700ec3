"""Add the command line's folder to the user's PATH, or remove it: `user_path.py add|remove`.

The installer leaves this to Python, since NSIS cuts a long PATH short.
"""

import sys
import winreg
from pathlib import Path

folder = str(Path(__file__).absolute().parents[1] / "bin")
with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
    try:
        value, kind = winreg.QueryValueEx(key, "Path")
    except FileNotFoundError:
        value, kind = "", winreg.REG_EXPAND_SZ
    entries = [entry for entry in value.split(";") if value and entry.lower() != folder.lower()]
    if sys.argv[1] == "add":
        entries.append(folder)
    winreg.SetValueEx(key, "Path", 0, kind, ";".join(entries))
