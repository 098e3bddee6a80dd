"""Keeping the check-ins of one area and period, and merging repeats."""

import numpy as np
import pandas as pd

from recbole_poi.conversion.options import Options
from recbole_poi.errors import InputError, needs_coordinates
from recbole_poi.fields import LATITUDE, LONGITUDE, OFFSET, PLACE, TIME, USER
from recbole_poi.geo import chord_km, to_cartesian


def areas(places: pd.DataFrame, options: Options) -> dict[str, np.ndarray]:
    """For each option that names an area, which places lie in it."""
    north, east = places[LATITUDE].to_numpy(), places[LONGITUDE].to_numpy()
    inside = {}
    if (options.bbox or options.center) and np.isnan(north).all():
        raise needs_coordinates("--bbox" if options.bbox else "--center", "this data")
    if options.bbox:
        south_edge, west_edge, north_edge, east_edge = options.bbox
        within = np.logical_and if west_edge <= east_edge else np.logical_or  # the box may span the date line
        inside["bbox"] = (north >= south_edge) & (north <= north_edge) & within(east >= west_edge, east <= east_edge)
    if options.center and options.radius_km:
        chord = np.linalg.norm(to_cartesian(north, east) - to_cartesian(*options.center), axis=1)
        inside["radius_km"] = chord <= chord_km(options.radius_km)
    return inside


def select(checkins: pd.DataFrame, places: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, dict[str, int]]:
    """The check-ins that the options keep, and how many each option removed.

    `places` has one row for each category of the check-ins' place column, in that order.
    """
    north, east = places[LATITUDE].to_numpy(), places[LONGITUDE].to_numpy()
    place = checkins[PLACE].cat.codes.to_numpy()
    rules = {option: inside[place] for option, inside in areas(places, options).items()}
    if options.since or options.until:
        day = ((checkins[TIME] + 60 * checkins[OFFSET]) // 86400).to_numpy(np.int64).astype("datetime64[D]")
        if options.since:
            rules["since"] = day >= np.datetime64(options.since)
        if options.until:
            rules["until"] = day <= np.datetime64(options.until)
    if options.merge_repeats is not None:
        same = (checkins[USER].cat.codes.diff() == 0) & (checkins[PLACE].cat.codes.diff() == 0)
        rules["merge_repeats"] = ~(same & (checkins[TIME].diff() <= 60 * options.merge_repeats)).to_numpy()

    keep = np.ones(len(checkins), bool)
    removed = {}
    for option, passes in rules.items():
        removed[option] = int((keep & ~passes).sum())
        keep &= passes
        if not keep.any():
            first, last = pd.to_datetime(checkins[TIME].agg(["min", "max"]), unit="s")
            span = f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
            if not np.isnan(north).all():
                latitudes, longitudes = (f"{np.nanmin(axis):.3f} to {np.nanmax(axis):.3f}" for axis in (north, east))
                span = f"latitudes {latitudes}, longitudes {longitudes}, and {span}"
            raise InputError(f"--{option} leaves no check-ins. The data spans {span}.")
    return (checkins if keep.all() else checkins[keep]), removed
