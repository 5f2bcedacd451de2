"""Fitting and answering over the blocks of a Dask collection."""
