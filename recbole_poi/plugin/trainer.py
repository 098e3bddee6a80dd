"""RecBole's `get_trainer`, and the trainer that it gives."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

from recbole_poi.errors import InputError
from recbole_poi.files import PathLike
from recbole_poi.models import registry
from recbole_poi.models.build import set_batch_size
from recbole_poi.models.resolve import resolve
from recbole_poi.plugin.config import Config, checked
from recbole_poi.plugin.data import Split
from recbole_poi.runs.folder import RunFolder, exclusive, new_folder
from recbole_poi.runs.loading import load_run
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.training.ranking import Metrics
from recbole_poi.training.trainer import POITrainer


def get_trainer(model_type: Any = None, model_name: Any = None) -> type[Trainer]:
    """One trainer serves every model."""
    return Trainer


class Trainer(POITrainer):
    saved_model_file: Any  # after `fit`, the run folder

    def __init__(self, config: Config, model: Any) -> None:
        super().__init__(checked(config), model)
        self.saved_model_file = None

    def fit(
        self,
        train_data: Split,
        valid_data: Split | None = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], Any] | None = None,
    ) -> tuple[float, Metrics | None]:
        """Train as `run` does, and leave the best epoch's weights in the model. `saved` writes a run folder."""
        if _split(train_data).name != "train" or (valid_data is not None and _split(valid_data).name != "valid"):
            raise InputError("`fit` takes the train data and the valid data. Test is for `evaluate` alone.")
        if self.progress.finished:
            raise InputError("This trainer has finished. To train further, make a new one.")
        set_batch_size(self.config, train_data.task)
        self.built = train_data.for_model(self.model, self.config)
        self.verbose, self.show_progress, self.callback = verbose, show_progress, callback_fn
        # A script may construct another class than its Config names.
        model = registry.find(type(self.model))
        settings = resolve(self.config.settings | {"model": model.cls}, warn_unused=False)
        run, validate = ModelRun(settings, train_data.task, model=model, trainer=self), valid_data is not None
        if saved:
            folder = new_folder(f"{model.name}-{settings['dataset']}")
            with exclusive(folder):
                run.execute(RunFolder(folder), restart=True, validate=validate)
            self.saved_model_file = str(folder)
        else:
            with TemporaryDirectory() as scratch:
                run.execute(RunFolder(scratch), restart=True, test=False, validate=validate)
        valid = self.progress.valid.get("valid")
        return valid[self.valid_metric] if valid else self.best_valid_score, valid

    def evaluate(
        self,
        eval_data: Split,
        load_best_model: bool = True,
        model_file: PathLike | None = None,
        show_progress: bool = False,
    ) -> Metrics | None:
        """The metrics of the model as it stands, which after `fit` is the best, or of the run folder `model_file`."""
        set_batch_size(self.config, _split(eval_data).task)
        self.built, self.show_progress = eval_data.for_model(self.model, self.config), show_progress
        if load_best_model and model_file:
            saved = load_run(RunFolder(model_file), type(self.model), {}).built
            if saved.task.fingerprint != eval_data.task.fingerprint:
                raise InputError(f"The run in {model_file} was trained on other data, or on another split of it.")
            self.model.load_state_dict(saved.model.state_dict())
        elif load_best_model and self.best_weights:
            self.model.load_state_dict(self.best_weights)
        return self.measure(eval_data.name)[eval_data.name]


def _split(data: Any) -> Split:
    if not isinstance(data, Split):
        raise InputError(
            "This is RecBole's own loader. Import `create_dataset` and `data_preparation` from recbole_poi."
        )
    return data
