"""What a user does with the built files, one step a function. Each needs the ones before it."""

import json
import shutil
import zipfile
from pathlib import Path

from guide import expect, follow_guide, open_teaching, start_page
from wine import Wine

from wiltwatch import __version__
from wiltwatch.web.app.home import DEFAULT_FOLDER

KEY = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Uninstall\wiltwatch"


class User:
    """Someone on whose computer a GIS has set its own variables."""

    def __init__(self, wine: Wine, built: Path) -> None:
        self.wine, self.built = wine, built
        self.program = wine.home / "AppData/Local/Programs/wiltwatch"
        self.command = self.program / "bin/wiltwatch.exe"
        self.menu = wine.home / "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/wiltwatch"
        self.surveys = wine.home / DEFAULT_FOLDER
        wine.environment |= dict.fromkeys(("PYTHONHOME", "PROJ_LIB", "GDAL_DATA"), "C:\\windows")

    def install(self) -> None:
        """Install, and survey from the command line into the program's own folder."""
        self._setup("setup.exe")
        assert "wiltwatch\\bin" in self._path()
        line = "wiltwatch demo -o 春季 --json > demo.json"
        self.wine.run("cmd", "/c", line, cwd=self.program / "bin")
        said = (self.program / "bin/demo.json").read_text("utf-8")
        assert json.loads(said)["trees"] == 25 and "春季" in said

    def guide(self) -> None:
        """Open the Start menu's entry, and follow the forest guide."""
        for folder in (self.surveys, *self.wine.d.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
        with start_page(self.wine, self.menu / "wiltwatch.lnk") as page:
            follow_guide(page, self.wine)
            expect(open_teaching(page)).to_contain_text("second download")

    def teaching(self) -> None:
        """Add teaching, and train a little on what was reviewed. Then start it in the app."""
        self._setup("teaching-setup.exe")
        work = self.wine.d / "训练"
        shutil.rmtree(work, ignore_errors=True)
        self.wine.run(
            self.command, "dataset", "cut", self.surveys / "Practice", "-o", work / "图块"
        )
        self.wine.run(self.command, "train", work / "图块", "-o", work / "模型", "--steps", "2")
        flight = self.surveys / "practice files/autumn.tif"
        print(
            self.wine.run(
                self.command, "survey", flight, "--model", work / "模型", "-o", work / "秋"
            )
        )
        with start_page(self.wine, self.menu / "wiltwatch.lnk") as page:
            open_teaching(page).get_by_text("Start teaching").click()
            expect(page.locator(".job[data-kind=teach]")).to_contain_text("Training")
            page.get_by_text("Cancel", exact=True).click()
            expect(page.locator(".job[data-kind=teach]")).to_contain_text("Cancelled")
            self._uninstall(status=2)  # not while it runs

    def uninstall(self) -> None:
        """Uninstall, which leaves the surveys and nothing else."""
        before = sorted(self.surveys.rglob("*"))
        self._uninstall()
        assert sorted(self.surveys.rglob("*")) == before
        assert (self.program / "bin/春季/survey.gpkg").exists()
        left = {path.relative_to(self.program).as_posix() for path in self.program.glob("*/*")}
        assert left == {"bin/春季", "bin/demo.json"}, left
        assert not self.menu.exists() and "wiltwatch" not in self._path()
        self.wine.run("reg", "query", KEY, status=1)
        shutil.rmtree(self.program)

    def portable(self) -> None:
        """Unpack the zip on a stick, survey from its command line, and open its start page."""
        stick = self.wine.d / "U盘 wiltwatch"
        shutil.rmtree(stick, ignore_errors=True)
        with zipfile.ZipFile(self.built / f"wiltwatch-{__version__}-portable.zip") as file:
            file.extractall(stick)
        said = self.wine.run(stick / "bin/wiltwatch.exe", "demo", "--json", cwd=stick)
        assert json.loads(said)["trees"] == 25
        with start_page(self.wine, stick / "Start wiltwatch.exe") as page:
            expect(page.locator("#new")).to_be_visible()

    def _setup(self, name: str) -> None:
        self.wine.run(self.built / f"wiltwatch-{__version__}-{name}", "/S")

    def _uninstall(self, status: int = 0) -> None:
        where = f"_?={self.wine.name(self.program)}"  # so that it can be waited for
        self.wine.run(self.program / "uninstall.exe", "/S", where, status=status)

    def _path(self) -> str:
        return self.wine.run("reg", "query", r"HKCU\Environment")
