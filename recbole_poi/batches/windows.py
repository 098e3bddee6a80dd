"""The batch that RecBole's sequential models read."""

from collections.abc import Iterator
from contextlib import contextmanager

from recbole.data.interaction import Interaction

from recbole_poi.data.log import Queries
from recbole_poi.data.ragged import last_of_each
from recbole_poi.data.train_view import TrainView
from recbole_poi.errors import InputError
from recbole_poi.fields import OFFSET


def windows(queries: Queries, view: TrainView, lists: bool = False, target_time: bool = False) -> Interaction:
    """The last places, padded on the right, and of the target only its place.

    With `lists` also each one's time, offset, category and coordinates. Numbers are float64, and padding is 0.
    """
    names, log, targets = view.names, queries.log, queries.targets
    index, inside = last_of_each(queries.begin, queries.end, view.max_item_list_len)
    checkin = queries.visible.take(index)
    place = log.place.take(checkin) * inside
    batch = {names.user: targets.user, names.place: targets.place, names.length: inside.sum(1)}
    listed = {names.place: place}
    if lists:
        time = log.time.take(checkin)
        listed |= {names.time: time * inside, OFFSET: (log.local_time.take(checkin) - time).round() / 60 * inside}
        listed |= {name: view.item_feat[name].take(place) for name in names.of_places}
    if target_time:
        batch |= {names.time: targets.time, OFFSET: (targets.local_time - targets.time).round() / 60}
    return Interaction(batch | {name + names.list_suffix: column for name, column in listed.items()})


@contextmanager
def explaining(batch: object, view: TrainView) -> Iterator[None]:
    """Name the cause where a model that was written for RecBole's own batches fails on ours."""
    try:
        yield
    except KeyError as error:
        field, trace = str(error.args[0]) if error.args else "", error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        if not (isinstance(batch, Interaction) and trace and trace.tb_frame.f_locals.get("self") is batch):
            raise
        raise InputError(f"The model reads the field {field!r}. {_why_missing(field, batch, view)}") from error
    except RuntimeError as error:
        if not (isinstance(batch, Interaction) and any(word in str(error) for word in ("Double", "double", "float64"))):
            raise
        raise InputError(
            f"{error}. Times and coordinates are float64, since float32 would round a time to 128 s. Take differences "
            "first, and then call .float()."
        ) from error


def _why_missing(field: str, batch: Interaction, view: TrainView) -> str:
    if field in (view.names.time, OFFSET):
        return "That is the target's, which needs --target_time=True and `needs = Needs(target_time=True)`."
    if field + view.names.list_suffix in batch:
        return f"That would describe the target. The history's is {field + view.names.list_suffix!r}."
    lacking = "" if view.located else " The data has no coordinates."
    return f"Its batches have: {', '.join(batch.columns)}.{lacking}"
