"""The commands and their flags."""

SWITCH = ""  # in place of a value's name

_READING = {
    "format": ("F", "tsmc2014, kaggle, snap, foursquare_global, getnext, massive_steps, weeplaces, libcity, sthgcn, "
               "flickr, yelp, recbole or table; recognised from the file if not given"),
    "columns": ("user=A,...", "the columns of: user, place, time, date, offset, latitude, longitude, category, name, "
                "point, split, trajectory; numbers from 1 if the file has no header"),
    "place_columns": ("place=A,...", "the same for a file of places, which may also have the column public"),
    "separator": ("S", "the character between columns, such as '\\x01' (default: recognised from the file)"),
    "one_user": (SWITCH, "all rows are one person's, so there is no column of users"),
    "shift_hours": ("H", "add this to every time; 0 keeps a clock that looks wrong"),
    "keep_duplicates": (SWITCH, "keep rows that repeat another's user, place and time"),
    "timezone": ("ZONE", "the zone that times without one are written in (default: the clock at each place)"),
    "time_format": ("FORMAT", "a strptime format, such as '%d/%m/%Y %H:%M'"),
    "date_order": ("ORDER", "day_first or month_first, where dates fit both"),
    "encoding": ("E", "the files' encoding (default: UTF-8; Latin-1 for tsmc2014)"),
}  # fmt: skip
_SELECTING = {
    "bbox": ("S,W,N,E", "keep the places in this box of latitudes and longitudes"),
    "center": ("LAT,LON", "keep the places within --radius_km of this point"),
    "radius_km": ("R", "see --center"),
    "since": ("DATE", "keep check-ins from this local day on, as in 2012-04-30"),
    "until": ("DATE", "keep check-ins up to and including this local day"),
    "merge_repeats": ("MINUTES", "drop a check-in that follows one at the same place within this time"),
    "max_bad_share": ("SHARE", "stop if more of the rows are bad (default: 0.2)"),
}
_DATA = {
    "dataset": ("D", "demo (the default), nyc, tky, gowalla, brightkite, or one that you converted"),
    "source": ("FILE", "convert this file or folder first, with any option of `convert`; may be repeated"),
    "config_files": ("FILES", "YAML files of settings, separated by spaces or commas"),
    "overwrite": (SWITCH, "replace finished runs, and a data set made from another source"),
}
_MODEL = {"model": ("M", "GSBPL (the default), S2GRec, HabitRec, any other that `recbole-poi models` lists, "
                    "FILE.py:Class, or a file of predictions")}  # fmt: skip
_OWN_MODEL = {"model": ("FILE.py:Class", "the class of a model of your own")}
_OUTPUT = {"output": ("DIR", "where to write (default: a new folder under runs/)")}
_THREADS = {"threads": ("N", "CPU threads (default: by the work)")}
_MANY = {
    "jobs": ("N", "runs at once on this machine (default: as many as its cores and memory allow)"),
    "threads": ("N", "CPU threads of each run (default: 1)"),
    "ray_address": ("ADDRESS", "spread the runs over this Ray cluster"),
}

_FILTERS = {
    "suggest": (SWITCH, "a list fit to show: not the current place, homes, work, transport or medical places, and at "
                "most two of a category"),
    "suggest_file": ("FILE", "your copy of properties/suggest.yaml, the rules of --suggest"),
    "new_only": (SWITCH, "only places that the user has not visited"),
    "within_km": ("R", "only places this near to where the user is"),
    "category": ("C", "only places of this category; may be repeated"),
    "exclude_category": ("C", "no places of this category; may be repeated"),
    "exclude": ("FILE", "place ids never to offer, one a line; may be repeated"),
    "private_category": ("C", "a further category that is offered only to those who have been there; may be repeated"),
    "min_visitors": ("N", "offer an unvisited place only if N users have been there, and never a private home "
                     "(default: 3; 0 turns both rules off)"),
}  # fmt: skip

# command -> summary, positional argument, flags
COMMANDS: dict[str, tuple[str, str | None, dict[str, tuple[str, str]]]] = {
    "run": (
        "train one model and test it",
        None,
        _MODEL | _DATA | _OUTPUT | _THREADS | {
            "resume": (SWITCH, "go on with the run in --output from its last whole epoch"),
            "refit": (SWITCH, "afterwards train on all check-ins, for `recommend`"),
            "init_from": ("RUN_DIR", "start from the weights of this HabitRec run; --epochs=0 tests them as they are"),
        },
    ),
    "convert": (
        "turn check-in files into a data set",
        "sources",
        {
            "dataset": ("D", "the name to give it"),
            "data_path": ("DIR", "the folder of data sets (default: dataset_atomic)"),
            "overwrite": (SWITCH, "replace a data set of this name"),
        } | _READING | _SELECTING,
    ),
    "stats": ("describe a data set and its targets", None, _DATA),
    "models": ("list the built-in models and what each needs", None, {}),
    "compare": (
        "run several models, seeds and data sets, and report",
        None,
        {
            "models": ("A,B,C", "the models, or the groups ours, counting, rivals, stock and all"),
            "variants": ("FILE.yaml", "labelled rows of model and settings, in place of --models"),
            "seeds": ("1,2,3", "the seeds"),
            "sweep": ("KEY=a,b,c", "run each value of a setting; several make a grid"),
            "reference": ("LABEL", "the row that the others are tested against (default: the full model of an "
                          "ablation, or else the best)"),
            "test_metric": ("M", "of that test and the plots, such as Acc@1 or MRR (default: NDCG@10)"),
            "table_metrics": ("M,...", "the columns of paper.tex (default: Recall@1,Recall@10,NDCG@10)"),
        } | _DATA | {"dataset": ("D[,E]", "the data sets")} | _OUTPUT | _MANY,
    ),
    "tune": (
        "search settings on valid, and test the winner once",
        None,
        _MODEL | {
            "params_file": ("F", "a search space in RecBole's syntax (default: the model's shipped one)"),
            "algo": ("A", "exhaustive (the default), random or bayes"),
            "max_evals": ("N", "the number of trials (default: the whole grid, or 20)"),
        } | _DATA | _OUTPUT | _MANY,
    ),
    "evaluate": (
        "measure a run's figures again from its folder",
        "run_dir",
        {"lists": ("FILE", "write each test target's best places as predictions: .csv, .parquet or .jsonl")}
        | _OWN_MODEL | _THREADS,
    ),
    "export": (
        "write the exact task for other people's code",
        None,
        {"layout": ("L", "jsonl (the default), getnext or recbole")} | _DATA | _OUTPUT
        | {"overwrite": (SWITCH, "replace an export in --output, and a data set made from another source")},
    ),
    "recommend": (
        "rank where people go next",
        "run_dir",
        {
            "user": ("ID", "a user of the run's data; may be repeated"),
            "all_users": (SWITCH, "every user of the run's data"),
            "history": ("FILE", "the users in a file of check-ins; may be repeated"),
            "history_mode": ("MODE", "for a user whom the run knows: add the history to the stored one, or replace it"),
            "at": ("TIME", "the time of the visit, for a model with target_time: a date and time, 20:00 or now; "
                   "local unless it has a zone"),
            "near": ("LAT,LON", "where the user stands (default: at their latest check-in)"),
            "top": ("N", "places per user (default: 10)"),
        } | _FILTERS | {
            "why": (SWITCH, "add a reason to each row (HabitRec)"),
            "json": (SWITCH, "print JSON"),
            "output": ("FILE", "write a .csv, .parquet or .jsonl file"),
            "map": ("FILE.html", "draw the history and the ranked places"),
        } | _OWN_MODEL | _READING,
    ),
    "update": (
        "give a run newer check-ins and places, or forget users, without training",
        "run_dir",
        {
            "source": ("FILE", "check-ins, places, or the store of `serve`; may be repeated"),
            "forget": ("USER", "erase this user, and keep them out; may be repeated"),
            "output": ("DIR", "where to write (default: the run folder itself, which is replaced)"),
            "overwrite": (SWITCH, "replace a run in --output"),
        } | _OWN_MODEL | _READING | _SELECTING,
    ),
    "replay": (
        "measure how a run's lists would have done on later check-ins",
        "run_dir",
        {
            "source": ("FILE", "the later check-ins; may be repeated"),
            "json": (SWITCH, "print JSON"),
            "top": ("N", "count a lower rank as a miss (default: no limit)"),
        } | _FILTERS | _OWN_MODEL | _READING | _SELECTING,
    ),
    "serve": (
        "answer requests for lists over HTTP; RECBOLE_POI_TOKEN gives the token, or else one is made",
        "run_dir",
        {
            "host": ("H", "the address to listen on (default: 127.0.0.1, this machine alone)"),
            "port": ("N", "the port (default: 8000; 0 takes a free one)"),
            "store": ("FILE", "the SQLite file of the check-ins that it is sent (default: RUN_DIR.sqlite)"),
            "suggest_file": _FILTERS["suggest_file"],
        } | _OWN_MODEL,
    ),
}  # fmt: skip
TAKE_SETTINGS = ("run", "stats", "compare", "tune", "evaluate", "export")
REPEATABLE = (
    *("source", "user", "history", "forget", "exclude", "config_files", "sweep"),
    *("category", "exclude_category", "private_category"),
)
# Their repeats are further parts of a list with commas.
JOINED = ("models", "seeds", "columns", "place_columns", "table_metrics")
