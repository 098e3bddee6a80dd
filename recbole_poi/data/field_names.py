"""What a model calls each field. Inside, every table has the names of `recbole_poi.fields`."""

from dataclasses import dataclass

from recbole.config import Config

from recbole_poi.fields import CATEGORY, LATITUDE, LONGITUDE


@dataclass(frozen=True)
class FieldNames:
    user: str
    place: str
    time: str
    length: str
    negatives: str
    list_suffix: str
    of_places: dict[str, str]  # our name of each feature of a place, under that and under the atomic files' name

    @classmethod
    def of(cls, config: Config, in_files: dict[str, str], located: bool) -> FieldNames:
        features = [CATEGORY, LATITUDE, LONGITUDE] if located else [CATEGORY]
        return cls(
            config["USER_ID_FIELD"],
            config["ITEM_ID_FIELD"],
            config["TIME_FIELD"],
            config["ITEM_LIST_LENGTH_FIELD"],
            config["NEG_PREFIX"] + config["ITEM_ID_FIELD"],
            config["LIST_SUFFIX"],
            {name: feature for feature in features for name in (feature, in_files.get(feature, feature))},
        )
