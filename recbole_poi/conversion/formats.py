"""The table of source formats. Column names are written in lower case, letters and digits only."""

from dataclasses import dataclass, field

# The usual names of each role's column. Where a file has several, the first one here wins.
COLUMN_NAMES = {
    role: names.split()
    for role, names in {
        "user": "userid user uid personid person customerid customer visitorid visitor memberid deviceid username "
        "useridx",
        "place": "placeid venueid poiid locationid itemid locid spotid businessid storeid geoid "
        "place venue poi location item spot placeidx venueidx poiidx locationidx itemidx",
        "time": "utctimestamp utctime timestamputc timeutc datetimeutc utcdatetime checkintimeutc createdatutc utc "
        "timestamp datetime checkintime checkinat checkedinat visitedat visittime startedat starttime datetaken "
        "createdat localtime localdatetime unixtime unixtimestamp unixs unix epoch time ts when",
        "date": "date checkindate visitdate localdate utcdate dateutc",
        "offset": "timezoneoffset utcoffset tzoffset offset timezone tz",
        "latitude": "latitude lat venuelatitude placelatitude poilatitude poilat",
        "longitude": "longitude lon lng long venuelongitude placelongitude poilongitude poilon poilong poilng",
        "category": "categoryname venuecategoryname venuecategory poicatname poicategoryname placecategory "
        "poicategory category categories poicat poitheme theme placetype "
        "categoryid venuecategoryid poicatid poicategoryid",
        "name": "placename venuename poiname locationname spotname name",
        "public": "public ispublic",
        "split": "split splittag",
        "trajectory": "trajectoryid trajectory trailid trajid",
        "point": "geom geometry wkt",  # WKT's "POINT (longitude latitude)", or GeoJSON's "[longitude, latitude]"
    }.items()
}


@dataclass(frozen=True)
class Format:
    """One kind of file. A format whose places come in a file of their own has two rows under one name."""

    name: str
    signature: str = ""  # a file with a header has this format if it has all these columns
    columns: dict[str, str] = field(default_factory=dict)  # role -> column, where the usual names do not find it
    positions: str = ""  # the role of each column of a file without a header; "-" is unused
    utc: bool = False  # times without a zone are UTC
    utc_in: str | None = None  # they are UTC only if most places lie in this zone
    false_z: bool = False  # with this file of places, the check-ins' times are local though they end in Z
    files_are_splits: bool = False  # even a single file is the split that its name says
    benchmark: bool = True  # counts have been published, and they include repeated rows
    encoding: str = "utf-8-sig"
    max_bad_share: float = 0.2


TABLE = Format("table", benchmark=False)

FORMATS = (
    Format("tsmc2014", positions="user place - category latitude longitude offset time", utc=True, encoding="latin-1"),
    Format("snap", positions="user time latitude longitude place", utc=True),
    Format("foursquare_global", positions="user place time offset", utc=True),
    Format("foursquare_global", positions="place latitude longitude category -"),
    Format("kaggle", "userid venueid venuecategoryid timezoneoffset utctimestamp", utc=True),
    Format("getnext", "userid poiid trajectoryid utctime", utc=True),
    Format("getnext", "userid poiid trajectoryid checkintime", {"time": "checkintime"}, utc=True),
    # Many of its places have no coordinates.
    Format("massive_steps", "trailid userid venueid venuecategory timestamp", utc=True, max_bad_share=0.6),
    Format("weeplaces", "userid placeid datetime lat lon city category", utc=True),
    Format("libcity", "dynaid entityid location time", {"user": "entityid", "place": "location"}, utc=True),
    Format("libcity", "geoid coordinates venuecategoryid", {"place": "geoid", "point": "coordinates"}, false_z=True),
    Format("libcity", "geoid coordinates", {"place": "geoid", "point": "coordinates"}),
    # Its Foursquare sets have local times, and its California, from Gowalla, has UTC.
    Format(
        "sthgcn",
        "userid poiid utctimeoffset pseudosessiontrajectoryid",
        {"time": "utctimeoffset", "trajectory": "pseudosessiontrajectoryid"},
        utc_in="America/Los_Angeles",
        files_are_splits=True,
    ),
    Format("flickr", "photoid userid datetaken poiid", {"trajectory": "seqid"}),
    Format("yelp", "reviewid userid businessid date"),
    Format("recbole", "userid venueid timezoneoffset timestamp"),
    Format("recbole", "userid itemid timestamp"),
    TABLE,
)

# A file of check-ins with one of these endings has its places beside it.
PLACE_FILES = {".inter": ".item", ".dyna": ".geo"}

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "validate": "valid",
    "dev": "valid",
    "test": "test",
    "testing": "test",
}
