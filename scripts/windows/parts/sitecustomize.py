"""Python runs this first in wiltwatch's own folder on Windows."""

import os

# PostGIS, QGIS and others set these for the whole computer, to data of another version.
for name in ("PROJ_LIB", "PROJ_DATA", "GDAL_DATA", "GDAL_DRIVER_PATH"):
    os.environ.pop(name, None)

os.environ["WILTWATCH_WINDOWS_BUNDLE"] = "1"
