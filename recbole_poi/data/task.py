"""A city under a protocol: the log, its splits and its queries. Every model of a comparison shares one."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_poi.conversion.atomic import City
from recbole_poi.data import protocols
from recbole_poi.data.filters import filter_by_counts
from recbole_poi.data.log import Checkins, Queries
from recbole_poi.data.protocols import TRAIN, Protocol
from recbole_poi.data.ragged import spread
from recbole_poi.errors import InputError
from recbole_poi.fields import (
    CATEGORY,
    LATITUDE,
    LONGITUDE,
    OFFSET,
    PLACE,
    PUBLIC,
    SOURCE_TRAJECTORY,
    SPLIT,
    SPLITS,
    TIME,
    TRAJECTORY,
    USER,
)
from recbole_poi.files import PROPERTIES, table_hash
from recbole_poi.geo import to_cartesian
from recbole_poi.settings.text import shipped_settings

MAX_CHECKINS = 30_000_000
MAX_PLACES = 1_500_000
MAX_PLACES_PER_USER = 20_000


class Task:
    """Built from a city that `split_city` has filtered, ordered and split.

    Users and places are numbered from 1 in the order of their ids as text.
    """

    def __init__(self, city: City, history_scope: str = "all") -> None:
        self.city, self.history_scope = city, history_scope
        self.protocol = Protocol(**city.record["protocol"])
        if history_scope != "all" and self.protocol.name != "trajectory":
            raise InputError(f"--history_scope={history_scope} needs --protocol=trajectory, not {self.protocol.name}.")
        checkins = city.checkins
        user, self.user_ids = pd.factorize(checkins[USER], sort=True)
        self.place_ids = pd.Index(city.places[PLACE])
        place = self.place_ids.get_indexer(checkins[PLACE])
        self.log = Checkins.of(user + 1, place + 1, checkins[TIME].to_numpy(), checkins[OFFSET].to_numpy())
        split = pd.Categorical(checkins[SPLIT], SPLITS).codes
        trajectory = checkins[TRAJECTORY].to_numpy() if TRAJECTORY in checkins else None
        self.protocol = replace(self.protocol, out_of_order=protocols.is_out_of_order(user, split))
        self.split = torch.tensor(split)
        self.train = self.split == TRAIN
        self.is_target = torch.tensor(protocols.find_targets(user, place, split, trajectory))

    def queries(self, split: str) -> Queries:
        if split == "train":
            return self._train_queries
        target = (self.is_target & (self.split == SPLITS.index(split))).nonzero()[:, 0]
        everything = torch.arange(len(self.log))
        begin = torch.searchsorted(self.log.user, self.log.user[target])
        if self.history_scope == "all":
            return Queries(self.log, everything, begin, target, self.log[target])
        train = everything[self.train]
        # Each history is the user's earlier train check-ins, then the current trajectory.
        trajectory = torch.tensor(self.city.checkins[TRAJECTORY].to_numpy())
        current = torch.searchsorted(trajectory, trajectory[target])
        low = torch.stack([torch.searchsorted(train, begin), current + len(train)], 1)
        high = torch.stack([torch.searchsorted(train, current), target + len(train)], 1)
        visible = torch.cat([train, everything])[spread(low.flatten(), high.flatten())[1]]
        length = (high - low).sum(1)
        return Queries(self.log, visible, length.cumsum(0) - length, length.cumsum(0), self.log[target])

    @cached_property
    def _train_queries(self) -> Queries:
        """Their log holds the train check-ins and no others."""
        rows = self.train.nonzero()[:, 0]
        log, target = self.log[rows], self.is_target[rows].nonzero()[:, 0]
        targets = log[target]
        return Queries(log, torch.arange(len(log)), torch.searchsorted(log.user, targets.user), target, targets)

    def all_train(self) -> Task:
        """The same city with every check-in in train."""
        return Task(replace(self.city, checkins=self.city.checkins.assign(split="train")))

    @cached_property
    def counts(self) -> dict[str, int]:
        targets = torch.bincount(self.split[self.is_target], minlength=3).tolist()
        sizes = {"users": len(self.user_ids), "places": len(self.place_ids), "checkins": len(self.log)}
        return sizes | dict(zip(SPLITS, targets, strict=True))

    def not_in_train(self, split: str) -> dict[str, int]:
        """How many of a split's targets have a user, and a place, without a train check-in."""
        targets = self.queries(split).targets
        return {
            name: int((~torch.isin(getattr(targets, name), getattr(self.log, name)[self.train])).sum())
            for name in ("user", "place")
        }

    def check_trainable(self) -> None:
        for split in SPLITS:
            if not self.counts[split]:
                raise InputError(
                    f"The {self.protocol} protocol leaves no {split} targets among these {len(self.log):,} check-ins. "
                    "Use more data, a wider filter or another --protocol."
                )
        if len(self.log.place[self.train].unique()) < 2:
            raise InputError("All train check-ins are at one place, so there is nothing to rank. Use more data.")

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal check-ins, splits and places."""
        places = self.city.places[[PLACE, LATITUDE, LONGITUDE, CATEGORY]]
        checkins = self.city.checkins.drop(columns=SOURCE_TRAJECTORY, errors="ignore")
        return table_hash(checkins.assign(split=self.split.numpy()), places)[:16]

    @cached_property
    def located(self) -> bool:
        """Whether the places have coordinates: all of them, or else none."""
        return bool(self.city.places[LATITUDE].notna().any())

    @cached_property
    def position(self) -> Tensor:
        """[places + 1, 3]: km from the places' centre, so that float32 is exact to a metre anywhere on Earth.

        Without coordinates they are NaN.
        """
        return torch.tensor(np.vstack([np.zeros(3), self._points() - self.centre]), dtype=torch.float32)

    @cached_property
    def centre(self) -> np.ndarray:
        return np.array(self.city.record.get("centre") or self._points().mean(0))

    def _points(self) -> np.ndarray:
        return to_cartesian(self.city.places[LATITUDE].to_numpy(), self.city.places[LONGITUDE].to_numpy())

    @cached_property
    def category_ids(self) -> pd.Index:
        """The categories, those with the most places first, unless the data has changed under a trained model."""
        if "categories" in self.city.record:
            return pd.Index(self.city.record["categories"])
        return self.city.places[CATEGORY].value_counts().sort_index().sort_values(ascending=False, kind="stable").index

    @cached_property
    def category(self) -> Tensor:
        """[places + 1]: each place's category, from 1, or 0 for one that came after training."""
        return torch.tensor(np.concatenate([[0], self.category_ids.get_indexer(self.city.places[CATEGORY]) + 1]))


def split_city(city: City, settings: Mapping[str, Any]) -> City:
    """Filter, order and split a city as the settings say, and note in its record what was done."""
    # A split that comes with the data is used as published: a named data set's defaults do not apply to it.
    defaults = (
        {} if SPLIT in city.checkins else shipped_settings(PROPERTIES / "dataset" / f"{settings['dataset']}.yaml")
    )
    protocol = protocols.choose_protocol(
        settings, city.checkins, defaults.get("protocol", "temporal"), city.record.get("exported_protocol")
    )
    intervals = [settings[key] or defaults.get(key) for key in ("user_inter_num_interval", "item_inter_num_interval")]
    checkins = filter_by_counts(city.checkins, *intervals)
    before, after = _sizes(city.checkins), _sizes(checkins)
    check_sizes(checkins, after["places"])

    user = pd.factorize(checkins[USER], sort=True)[0]
    order = np.lexsort((checkins[TIME].to_numpy(), user))
    checkins, user = checkins.take(order), user[order]
    split = protocols.assign_splits(checkins, user, protocol)
    table = checkins[[USER, PLACE, TIME, OFFSET]].reset_index(drop=True)
    table[SPLIT] = pd.Categorical.from_codes(split, SPLITS)
    if TRAJECTORY in checkins:
        table[SOURCE_TRAJECTORY] = checkins[TRAJECTORY].array
    if protocol.name == "trajectory":
        table[TRAJECTORY] = protocols.number_trajectories(checkins, user, split)
    kept = city.places[PLACE].isin(table[PLACE].unique())
    places = city.places[kept].sort_values(PLACE, ignore_index=True)
    removed = {name: before[name] - after[name] for name in before}
    record = city.record | {"protocol": asdict(protocol), "filter_removed": removed}
    return City(table, places, record, _more_places(city, kept))


def _more_places(city: City, kept: pd.Series) -> pd.DataFrame | None:
    """The listed places that nobody has visited, if they fit, and the public ones that the filter has removed."""
    tables = [] if city.more_places is None else [city.more_places]
    if PUBLIC in city.places:
        tables.append(city.places[city.places[PUBLIC] & ~kept])
    more = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    if len(more) + kept.sum() > MAX_PLACES:
        more = more[more[PUBLIC]] if PUBLIC in more else more.head(0)
    return more if len(more) else None


def _sizes(checkins: pd.DataFrame) -> dict[str, int]:
    return {"checkins": len(checkins), "users": checkins[USER].nunique(), "places": checkins[PLACE].nunique()}


def check_sizes(checkins: pd.DataFrame, places: int) -> None:
    per_user = checkins[USER].value_counts()
    busy = checkins[checkins[USER].isin(per_user.index[per_user > MAX_PLACES_PER_USER])]
    for what, size, limit in (
        ("check-ins", len(checkins), MAX_CHECKINS),
        ("places", places, MAX_PLACES),
        ("places visited by one user", max(busy.groupby(USER)[PLACE].nunique(), default=0), MAX_PLACES_PER_USER),
    ):
        if size > limit:
            raise InputError(
                f"The data has {size:,} {what}, and the limit is {limit:,}. Filter it with --item_inter_num_interval "
                "and --user_inter_num_interval, or convert one area or period."
            )
