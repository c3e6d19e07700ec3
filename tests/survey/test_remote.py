import logging
import pickle
import traceback
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from file_server import s3_variables, serve
from rasters import placed, write
from surveys import STRIP, TILED, contents, spoil, stop_after, strip

from wiltwatch import WiltwatchError, open_survey, run_survey
from wiltwatch.core.addresses import as_path
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.survey.common.imagery_links import open_imagery, relink

SIGNED = "http://ann:hunter2@{}/bucket/a.tif?sig=t0p/s3cret&x=1"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    run_survey(strip(folder / "a.tif"), folder / "out")
    return contents(folder / "out")


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "www/bucket").mkdir(parents=True)
    with serve(tmp_path / "www") as server:
        server.file = strip(tmp_path / "www/bucket/a.tif")
        for name, value in s3_variables(server).items():
            monkeypatch.setenv(name, value)
        yield server


def assert_secret_is_kept(text):
    assert "hunter2" not in text
    assert "s3cret" not in text


@pytest.mark.parametrize("kind", [str, Path])
def test_an_address_hides_its_secrets_and_survives_path(kind):
    address = pickle.loads(pickle.dumps(as_path(kind(SIGNED.format("127.0.0.1:1")))))
    assert (str(address), address.name) == ("http://127.0.0.1:1/bucket/a.tif", "a.tif")
    assert address.url == SIGNED.format("127.0.0.1:1")
    assert_secret_is_kept(repr(address))
    with pytest.raises(WiltwatchError, match="malformed"):
        as_path("http://ann:hunter2/x@127.0.0.1/a.tif")


@pytest.mark.parametrize("address", [SIGNED, "s3://bucket/a.tif"], ids=["http", "s3"])
def test_a_remote_file_gives_the_same_trees(server, local, tmp_path, address):
    run_survey(address.format(server.host), out := tmp_path / "out")
    assert contents(out) == local
    assert {path.partition("?")[0] for _, path, _ in server.asked} == {"/bucket/a.tif"}
    assert any(key.startswith("Basic" if "@" in address else "AWS4") for *_, key in server.asked)
    for path in out.iterdir():
        assert_secret_is_kept(path.read_text("latin-1"))


def test_a_survey_file_alone_opens_no_connection(server, tmp_path):
    run_survey(address := SIGNED.format(server.host), tmp_path / "out")
    server.asked.clear()
    with open_survey(tmp_path / "out") as survey:
        with pytest.raises(WiltwatchError, match="--imagery ADDRESS"), open_imagery(survey):
            pass
        assert not server.asked
        relink(survey, [as_path(address)])
        with open_imagery(survey) as mosaic:
            assert mosaic.read(0, 0, 64, 64)[1].all()


def test_a_failing_server_is_no_damage_and_the_survey_resumes(
    server, local, tmp_path, caplog, capfd
):
    caplog.set_level(logging.DEBUG, "rasterio")
    size = server.file.stat().st_size

    def refuse(request):  # the far end of the file
        return int(request.headers.get("Range", "-0").rpartition("-")[2]) > 0.97 * size and 403

    server.refuse, address = refuse, SIGNED.format(server.host)
    for name, said in (
        (address, "could not be fetched"),
        (address.replace("a.tif", "b.tif"), "404"),
    ):
        with pytest.raises(WiltwatchError, match=said) as error:
            run_survey(name, tmp_path / "out")
        assert_secret_is_kept("".join(traceback.format_exception(error.value)))
    assert_secret_is_kept(caplog.text + capfd.readouterr().err)
    server.refuse = lambda request: None
    run_survey(address.replace("s3cret", "renewed"), tmp_path / "out")
    assert contents(tmp_path / "out") == local


def test_a_renewed_signature_resumes_and_a_changed_file_does_not(server, tmp_path):
    address = SIGNED.format(server.host)
    for out in ("same", "changed"):
        stop_after(3, "Surveying", address, tmp_path / out)
    assert "Resumed: 3" in run_survey(address.replace("s3cret", "new"), tmp_path / "same").notes[0]
    pixels = STRIP.copy()
    pixels[:40, :40] = 90
    write(server.file, pixels, placed(0.2), **TILED)
    assert "began anew" in run_survey(address, tmp_path / "changed").notes[0]


def test_corrupt_remote_blocks_are_damage(server, tmp_path):
    spoil(server.file, (3, 0))
    summary = run_survey(SIGNED.format(server.host), tmp_path / "out")
    assert summary.unreadable_hectares == pytest.approx(0.2621)
    assert_secret_is_kept(summary.notes[0])


def test_remote_band_files_are_joined(server):
    values = np.random.default_rng(0).integers(1, 4000, (64, 64, 2), np.uint16)
    for band, name in enumerate(("red", "nir")):
        write(server.folder / f"plot_{name}.tif", values[..., band, None], **TILED)
    paths = [as_path(f"http://{server.host}/plot_{name}.tif?a=1&b=2") for name in ("nir", "red")]
    with open_mosaic(paths, wanted=["red", "nir"]) as mosaic:
        assert (mosaic.read(0, 0, 64, 64)[0] == values).all()
    assert {path for _, path, _ in server.asked} == {f"/{p.name}?a=1&b=2" for p in paths}


@pytest.mark.parametrize(
    "way", ["vsicurl", "url", "s3", "nested", "service", "overviews", "in a folder"]
)
def test_a_local_file_cannot_lead_to_a_server(server, tmp_path, way):
    (folder := tmp_path / "in").mkdir()
    url, tif, vrt = f"http://{server.host}/bucket/a.tif", strip(folder / "a.tif"), folder / "a.vrt"
    rasterio.shutil.copy(tif, vrt, driver="VRT")
    plain, named = vrt.read_text(), vrt
    source = {"url": url, "s3": "/vsis3/bucket/a.tif"}.get(way, f"/vsicurl/{url}")
    vrt.write_text(remote := plain.replace('"1">a.tif', f'"0">{source}'))
    assert remote != plain
    if way == "nested":
        (named := folder / "outer.vrt").write_text(plain.replace("a.tif", "a.vrt"))
    elif way == "service":
        vrt.write_text(f"<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>")
    elif way == "overviews":
        vrt.rename(f"{(named := tif)}.ovr")
    elif way == "in a folder":
        tif.write_text(f"<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>")
        named = folder
    with pytest.raises(WiltwatchError, match="cannot be read as imagery"):
        run_survey(named, tmp_path / "out")
    assert not server.asked


def test_a_vrt_of_local_files_is_surveyed(local, tmp_path):
    rasterio.shutil.copy(strip(tmp_path / "a.tif"), tmp_path / "a.vrt", driver="VRT")
    run_survey(tmp_path / "a.vrt", tmp_path / "out")
    assert contents(tmp_path / "out") == local
