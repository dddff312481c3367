"""Where a raster's cells lie on the ground, in GDAL's terms, and where those of a smaller copy lie."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple


class Stride(NamedTuple):
    """Along one axis, new cell i covers the old cells from `start + i * step` up to the next one's."""

    step: float = 1
    start: float = 0

    def centre(self, index: Any) -> Any:
        """Return the old index, perhaps a fraction, that lies at the centre of this new cell."""
        return self.start + (index + 0.5) * self.step - 0.5

    def new_position(self, old: float) -> float:
        """Convert a distance in cells from the start of the axis."""
        return (old - self.start) / self.step


class Placement(NamedTuple):
    crs: str | None = None
    """The coordinate reference system, as well-known text."""
    transform: tuple[float, ...] | None = None
    """GDAL's geotransform, from the corner of the first cell."""
    gcps: tuple[dict[str, Any], ...] = ()
    """Ground control points, each with its `row` and `col`."""
    rpcs: Mapping[str, Any] | None = None
    """Rational polynomial coefficients, by rasterio's names."""

    @classmethod
    def of_grid_mapping(cls, attributes: Mapping[str, Any]) -> "Placement":
        """Read the attributes of the coordinate in which rioxarray keeps it."""
        points = attributes.get("gcps") or {"features": []}
        features = (json.loads(points) if isinstance(points, str) else points)["features"]
        gcps = (one["properties"] | dict(zip("xyz", one["geometry"]["coordinates"], strict=False)) for one in features)
        transform = tuple(map(float, attributes.get("GeoTransform", "").split()))
        crs = attributes.get("crs_wkt") or attributes.get("spatial_ref")
        return cls(crs, transform or None, tuple(gcps), json.loads(attributes.get("rpcs", "null")))

    def as_grid_mapping(self) -> dict[str, Any]:
        """Return those of rioxarray's attributes that depend on the size of the cells."""
        features = [
            {
                "type": "Feature",
                "properties": {key: value for key, value in one.items() if key not in ("x", "y", "z")},
                "geometry": {"type": "Point", "coordinates": [one[key] for key in "xyz" if key in one]},
            }
            for one in self.gcps
        ]
        attributes = {
            "GeoTransform": " ".join(map(str, self.transform or ())),
            "gcps": features and json.dumps({"type": "FeatureCollection", "features": features}),
            "rpcs": self.rpcs and json.dumps(self.rpcs),
        }
        return {key: value for key, value in attributes.items() if value}

    def resampled(self, down: Stride, across: Stride) -> "Placement":
        transform, rpcs = self.transform, self.rpcs and dict(self.rpcs)
        if transform:
            transform = tuple(
                term
                for corner, per_column, per_row in (transform[:3], transform[3:])
                for term in (
                    corner + per_column * across.start + per_row * down.start,
                    per_column * across.step,
                    per_row * down.step,
                )
            )
        if isinstance(rpcs, dict):
            for name, stride in (("line", down), ("samp", across)):  # these count from the centre of the first cell
                rpcs[f"{name}_off"] = stride.new_position(rpcs[f"{name}_off"] + 0.5) - 0.5
                rpcs[f"{name}_scale"] /= stride.step
        gcps = (
            one | {"row": down.new_position(one["row"]), "col": across.new_position(one["col"])} for one in self.gcps
        )
        return Placement(self.crs, transform, tuple(gcps), rpcs)
