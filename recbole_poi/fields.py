"""Column names of the check-in and place tables, which are also those of the atomic files."""

USER = "user_id"
PLACE = "item_id"
NEGATIVES = f"neg_{PLACE}"  # in a training batch
TIME = "timestamp"  # UTC seconds
OFFSET = "timezone_offset"  # minutes that local time is ahead of UTC
SPLIT = "split"
TRAJECTORY = "trajectory_id"
SOURCE_TRAJECTORY = "source_trajectory_id"  # in a task, whose protocol numbers the trajectories anew
TARGET, RANK = "target_id", "rank"

LATITUDE = "latitude"
LONGITUDE = "longitude"
CATEGORY = "category"
NAME = "name"
PUBLIC = "public"  # whether a place may be offered however few have been there

FLOAT_COLUMNS = (TIME, OFFSET, LATITUDE, LONGITUDE)
SPLITS = ("train", "valid", "test")
NO_CATEGORY = "unknown"
