"""A survey's trees as a GIS layer, for GeoPandas, Shapely, Folium and notebooks."""

import html
import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import shapely
from rasterio.crs import CRS

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.records import Trees
from wiltwatch.store.trees import tree_columns

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class TreeLayer(Trees):
    """The listed trees of a survey, with their CRS. It stays usable after the survey is closed.

    `ids`, `outlines`, `classes` and `scores` are arrays with a row for each tree. Index it with a
    boolean array to select trees. `__geo_interface__` is GeoJSON, in longitude and latitude.
    """

    wkt: str
    measures: dict[str, np.ndarray]
    """The further columns that some surveys have, such as `share` or `views`."""

    @classmethod
    def of(cls, trees: Trees, wkt: str, measures: dict[str, np.ndarray]) -> Self:
        """Add a CRS and further columns to trees."""
        columns = {column.name: getattr(trees, column.name) for column in fields(Trees)}
        return cls(**columns, wkt=wkt, measures=measures)

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        columns = {column.name: getattr(self, column.name)[index] for column in fields(Trees)}
        measures = {name: values[index] for name, values in self.measures.items()}
        return type(self)(**columns, wkt=self.wkt, measures=measures)

    @property
    def crs(self) -> CRS:
        """The coordinate system of `outlines`, in metres."""
        return CRS.from_wkt(self.wkt)

    def columns(self) -> dict[str, np.ndarray]:
        """Return the columns of trees.csv."""
        return tree_columns(self, self.wkt) | self.measures

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        outlines = shapely.transform(self.outlines, lambda xy: reproject(xy, self.wkt, WGS84))
        features = [
            {"type": "Feature", "id": row["id"], "geometry": o.__geo_interface__, "properties": row}
            for row, o in zip(self._rows(), shapely.orient_polygons(outlines), strict=True)
        ]
        return {"type": "FeatureCollection", "features": features}

    def to_geodataframe(self) -> "GeoDataFrame":
        """Return the columns of trees.csv with the outlines, in `crs`. Needs GeoPandas."""
        try:
            import geopandas
        except ImportError as error:
            raise WiltwatchError(
                "A GeoDataFrame needs GeoPandas. Install it: pip install geopandas"
            ) from error
        return geopandas.GeoDataFrame(self.columns(), geometry=self.outlines, crs=self.wkt)

    def __repr__(self) -> str:
        return f"<TreeLayer: {len(self):,} trees>"

    def _repr_html_(self) -> str:
        shown = self[:_ROWS_SHOWN]
        lines = [list(shown.columns()), *(row.values() for row in shown._rows())]
        cells = [[html.escape("" if cell is None else str(cell)) for cell in row] for row in lines]
        rows = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in cells)
        return f"<table><caption>{len(shown)} of {len(self):,} trees</caption>{rows}</table>"

    def _rows(self) -> list[dict[str, Any]]:
        """Return each tree's columns as plain values. JSON has no NaN, so it becomes None."""
        columns = {
            name: [None if isinstance(v, float) and math.isnan(v) else v for v in values.tolist()]
            for name, values in self.columns().items()
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
