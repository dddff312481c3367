"""An operation meets arrays: NumPy's in memory or a block at a time, and Dask's, Zarr's and xarray's lazily."""
