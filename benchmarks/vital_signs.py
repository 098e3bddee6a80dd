"""Trains our models with their default settings, and shows the weakest part of each. Exits with 1 if one is dead.

python -m benchmarks.vital_signs --dataset=nyc
python -m benchmarks.vital_signs GSBPL --dataset=nyc --config_files=properties/paper/GSBPL-foursquare.yaml
"""

import argparse
import sys
from operator import attrgetter
from tempfile import TemporaryDirectory

import recbole_poi
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.loading import load_run
from recbole_poi.testing.vital_signs import LEAST, Sign, vital_signs


def signs_of(folder: RunFolder) -> list[Sign]:
    return vital_signs(load_run(folder, None, {}).built)


def weakest(signs: list[Sign]) -> list[str]:
    """For each measure, the lowest value and its part. A model may have none, such as no ReLU."""
    rising = sorted(signs, key=attrgetter("value"))
    lowest = (next((sign for sign in rising if sign.measure == name), None) for name in LEAST)
    return [f"{sign.value:.2g} ({sign.part})" if sign else "no such part" for sign in lowest]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["GSBPL", "S2GRec", "HabitRec"])
    parser.add_argument("--dataset", default="demo")
    parser.add_argument("--data_path", default="dataset_atomic")
    parser.add_argument("--config_files")
    asked, dead = vars(parser.parse_args()), []
    for model in asked.pop("models"):
        with TemporaryDirectory() as scratch:
            signs = signs_of(RunFolder(recbole_poi.run(model, **asked, output=scratch).folder))
        print(model, *map("  {}: {}".format, LEAST, weakest(signs), strict=True), sep="\n", flush=True)
        dead += [f"{model}, {sign}" for sign in signs if not sign.alive]
    sys.exit("\n".join(dead) or None)


if __name__ == "__main__":
    main()
