"""Small satellite products, in their makers' layouts."""

import json
import warnings

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasters import write

UTM = "EPSG:32651"
GAOFEN = "GF2_PMS1_E123.4_N41.2_20160826_L1A0001792619"
CENTRE, HEIGHT, LEAN = (123.4, 41.2), 300, 0.02
"""A point moves right by `LEAN` of half the image for each 500 m that it lies above `HEIGHT`."""
QA_CLEAR, QA_CLOUD, QA_SHADOW, QA_WATER = 21824, 22280, 23888, 21952


def on_map(metres, inset=0):
    return Affine(metres, 0, 499_980 + inset, 0, -metres, 4_600_020 - inset)


def texture(height, width, bands, seed=0):
    """Return values around 1 with detail at two sizes, much of it shared by the bands."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(2, bands + 1, height, width)).astype(np.float32)
    planes = [
        sum(
            size * cv2.GaussianBlur(n, (0, 0), size) for n, size in zip(pair, (1.2, 4), strict=True)
        )
        for pair in noise.transpose(1, 0, 2, 3)
    ]
    return np.dstack([np.exp(0.3 * planes[0] + 0.12 * own) for own in planes[1:]])


def shrink(pixels, ratio):
    height, width, bands = pixels.shape
    return pixels.reshape(height // ratio, ratio, width // ratio, ratio, bands).mean((1, 3))


def landsat(parent, craft="LC08", level=2, form="txt", cloudy_rows=10):
    """Band n holds 8,000 + 1,000 n, or 10 n in bytes. Under the cloud are five rows of shadow."""
    name = f"{craft}_{'L2SP' if level == 2 else 'L1TP'}_119031_20200720_20200807_02_T1"
    (folder := parent / name).mkdir(parents=True)
    eight = level == 1 and craft[1] != "C"
    for n in range(1, 8):
        pixels = np.full((40, 50, 1), 10 * n if eight else 8000 + 1000 * n, "u1" if eight else "u2")
        pixels[:, :5] = 0
        write(folder / f"{name}{'_SR' * (level - 1)}_B{n}.TIF", pixels, on_map(30), UTM)
    if level == 1 and craft[1] != "T":  # the centres of the corner pixels coincide
        pan = np.full((79, 99, 1), 40 if eight else 9000, "u1" if eight else "u2")
        write(folder / f"{name}_B8.TIF", pan, on_map(15, 7.5), UTM)
    quality = np.full((40, 50, 1), QA_CLEAR, "u2")
    quality[cloudy_rows:][:5], quality[:cloudy_rows], quality[-3:] = QA_SHADOW, QA_CLOUD, QA_WATER
    quality[:, :5] = 1
    write(folder / f"{name}_QA_PIXEL.TIF", quality, on_map(30), UTM)

    def factors(scale, offset):
        pairs = (("MULT", scale), ("ADD", offset))
        return {f"REFLECTANCE_{k}_BAND_{n}": value for k, value in pairs for n in range(1, 9)}

    groups = {
        "PRODUCT_CONTENTS": {"FILE_NAME_BAND_2": "../elsewhere.TIF"},
        "IMAGE_ATTRIBUTES": {"DATE_ACQUIRED": "2020-07-20", "SUN_ELEVATION": "30.00000000"},
        **(
            {"LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": factors("2.75e-05", "-0.2")}
            if level == 2
            else {}
        ),
        "LEVEL1_RADIOMETRIC_RESCALING": factors(
            *(("2E-03", "-0.01") if eight else ("2E-05", "-0.1"))
        ),
    }
    top = "LANDSAT_METADATA_FILE"
    group, item = {
        "txt": ("GROUP = {0}\n{1}END_GROUP = {0}\n", "    {0} = {1}\n"),
        "xml": ("<{0}>{1}</{0}>", "<{0}>{1}</{0}>"),
    }.get(form, ("", ""))
    parts = (
        group.format(g, "".join(item.format(*p) for p in v.items())) for g, v in groups.items()
    )
    text = group.format(top, "".join(parts)) or json.dumps({top: groups})
    (folder / f"{name}_MTL.{form}").write_text(text)
    return folder


def sentinel(parent, level="2A", baseline="05.09"):
    """The band with id n holds 2,000 + 100 n. The top quarter is cloud, the left sixth empty."""
    stamp, new = "20230625T023551", float(baseline) >= 4
    folder = (
        parent / f"S2B_MSIL{level}_{stamp}_N{baseline.replace('.', '')}_R089_T51TWF_{stamp}.SAFE"
    )
    granule = folder / f"GRANULE/L{level}_T51TWF_A032910_{stamp}"

    def save(path, pixels, metres):
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, pixels, on_map(metres), UTM, driver="JP2OpenJPEG", quality=100, reversible=True)

    def image(code, metres):
        tail = f"R{metres}m/T51TWF_{stamp}_{code}_{metres}m"
        return granule / f"IMG_DATA/{tail if level == '2A' else f'T51TWF_{stamp}_{code}'}.jp2"

    codes = [*(f"B0{n}" for n in range(1, 9)), "B8A", "B09", "B10", "B11", "B12"]
    sizes = [60, 10, 10, 10, 20, 20, 20, 10, 20, 60, 60, 20, 20]
    for number, (code, metres) in enumerate(zip(codes, sizes, strict=True)):
        pixels = np.full((720 // metres, 720 // metres, 1), 2000 + 100 * number, "u2")
        pixels[:, : 120 // metres] = 0
        save(image(code, metres), pixels, metres)
    if level == "2A":
        save(image("B02", 20), np.ones((36, 36, 1), "u2"), 20)
        classes = np.full((36, 36, 1), 4, "u1")
        classes[:3], classes[3:6], classes[6:9], classes[-2:], classes[:, :6] = 8, 9, 10, 6, 0
        save(image("SCL", 20), classes, 20)
    elif new:
        flags = np.zeros((12, 12, 3), "u1")
        flags[:2, :, 0], flags[2, :, 1], flags[-2:, :, 2] = 1, 1, 1
        save(granule / "QI_DATA/MSK_CLASSI_B00.jp2", flags, 60)
    else:
        ring = " ".join(
            "{} {}".format(*on_map(60) @ p) for p in [(0, 0), (12, 0), (12, 3), (0, 3), (0, 0)]
        )
        (granule / "QI_DATA").mkdir()
        (granule / "QI_DATA/MSK_CLOUDS_B00.gml").write_text(
            '<eop:Mask xmlns:eop="http://www.opengis.net/eop/2.0" '
            'xmlns:gml="http://www.opengis.net/gml/3.2"><eop:maskMembers><eop:MaskFeature>'
            "<eop:maskType>OPAQUE</eop:maskType><eop:extentOf><gml:Polygon><gml:exterior>"
            f'<gml:LinearRing><gml:posList srsDimension="2">{ring}</gml:posList></gml:LinearRing>'
            "</gml:exterior></gml:Polygon></eop:extentOf></eop:MaskFeature></eop:maskMembers>"
            "</eop:Mask>"
        )
    full, add = ("BOA_", "BOA") if level == "2A" else ("", "RADIO")
    offsets = (f'<{add}_ADD_OFFSET band_id="{n}">-1000</{add}_ADD_OFFSET>' for n in range(13 * new))
    (folder / f"MTD_MSIL{level}.xml").write_text(
        f'<?xml version="1.0"?>\n<n1:Level-{level}_User_Product xmlns:n1="urn:psd">'
        "<n1:General_Info><Product_Info>"
        "<PRODUCT_START_TIME>2023-06-25T02:35:51.024Z</PRODUCT_START_TIME>"
        f"<PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE>"
        "<Datatake><SPACECRAFT_NAME>Sentinel-2B</SPACECRAFT_NAME></Datatake>"
        "<IMAGE_FILE>../elsewhere</IMAGE_FILE></Product_Info><Product_Image_Characteristics>"
        f'<{full}QUANTIFICATION_VALUE unit="none">10000</{full}QUANTIFICATION_VALUE>'
        f"{''.join(offsets)}</Product_Image_Characteristics></n1:General_Info>"
        f"</n1:Level-{level}_User_Product>"
    )
    return folder


def gaofen_pixel(lon, lat, height, side):
    """The camera by hand: where a point lies, from the top left corner of a square image."""
    east, north = (lon - CENTRE[0]) / 0.002, (lat - CENTRE[1]) / 0.0015
    right = 0.98 * east - 0.17 * north + LEAN * (height - HEIGHT) / 500
    return side / 2 * (1 + right), side / 2 * (1 - 0.17 * east - 0.98 * north)


def gaofen(parent, bands, pan=None, pan_error=0, name=GAOFEN, kinds=("MSS1", "PAN1"), east=0):
    """`pan_error` is how many pixels too far left the panchromatic RPCs put the ground."""
    (folder := parent / name).mkdir(parents=True, exist_ok=True)
    for kind, pixels, error in zip(kinds, (bands, pan), (0, pan_error), strict=True):
        if pixels is None:
            continue
        stem, half = folder / f"{name}-{kind}", len(pixels) / 2
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            shape = pixels.shape[1], pixels.shape[0], pixels.shape[2]
            with rasterio.open(f"{stem}.tiff", "w", "GTiff", *shape, dtype="uint16") as file:
                file.write(pixels.round().astype("u2").transpose(2, 0, 1))
        # RPCs count from the centre of the first pixel.
        values = {"errBias": 1, "errRand": 0, "lineOffset": half - 0.5}
        values |= {
            "sampOffset": half - 0.5 - error,
            "latOffset": CENTRE[1],
            "longOffset": CENTRE[0] + east,
        }
        values |= {"heightOffset": HEIGHT, "lineScale": half, "sampScale": half}
        values |= {"latScale": 0.0015, "longScale": 0.002, "heightScale": 500}
        lists = {"lineNum": [0, -0.17, -0.98], "lineDen": [1], "sampNum": [0, 0.98, -0.17, LEAN]}
        for key, terms in {**lists, "sampDen": [1]}.items():
            listed = ",\n\t\t\t".join(f"{term:+.15E}" for term in (terms + [0] * 20)[:20])
            values[f"{key}Coef"] = f"(\n\t\t\t{listed})"
        body = "".join(f"\t{key} = {value};\n" for key, value in values.items())
        head = 'satId = "XXX";\nbandId = "XXX";\nSpecId = "XXX";\nBEGIN_GROUP = IMAGE\n'
        (folder / f"{stem.name}.rpb").write_text(f"{head}{body}END_GROUP = IMAGE\nEND;\n")
        (folder / f"{stem.name}.xml").write_text(
            '<?xml version="1.0" encoding="GB2312"?>\n<ProductMetaData><SatelliteID>GF2'
            "</SatelliteID><CenterTime>2016-08-26 11:00:00</CenterTime></ProductMetaData>"
        )
    return folder
