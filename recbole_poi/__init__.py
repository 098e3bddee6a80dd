"""Next-POI recommendation for RecBole.

Names are imported on first use, so that `recbole-poi --help` and conversion never wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_poi.errors import InputError as InputError

if TYPE_CHECKING:
    from recbole_poi.batches.needs import Needs as Needs
    from recbole_poi.batches.plan import Along as Along
    from recbole_poi.batches.plan import Plan as Plan
    from recbole_poi.commands.compare import compare as compare
    from recbole_poi.commands.evaluate import evaluate as evaluate
    from recbole_poi.commands.export import export as export
    from recbole_poi.commands.hyper_tuning import HyperTuning as HyperTuning
    from recbole_poi.commands.hyper_tuning import objective_function as objective_function
    from recbole_poi.commands.list_models import list_models as list_models
    from recbole_poi.commands.replay import replay as replay
    from recbole_poi.commands.run import run as run
    from recbole_poi.commands.serve import serve as serve
    from recbole_poi.commands.stats import stats as stats
    from recbole_poi.commands.tune import tune as tune
    from recbole_poi.commands.update import update as update
    from recbole_poi.conversion.convert import convert as convert
    from recbole_poi.data.histories import Histories as Histories
    from recbole_poi.models.base import NextPlaceModel as NextPlaceModel
    from recbole_poi.models.base import PlannedModel as PlannedModel
    from recbole_poi.models.counting import Popular as Popular
    from recbole_poi.models.counting import UserFrequency as UserFrequency
    from recbole_poi.models.counting import UserMarkov as UserMarkov
    from recbole_poi.models.gsbpl.model import GSBPL as GSBPL
    from recbole_poi.models.habitrec.model import HabitRec as HabitRec
    from recbole_poi.models.registry import register as register
    from recbole_poi.models.rivals.asgnn import ASGNN as ASGNN
    from recbole_poi.models.rivals.atstlstm import ATSTLSTM as ATSTLSTM
    from recbole_poi.models.rivals.deepmove import DeepMove as DeepMove
    from recbole_poi.models.rivals.flashback import Flashback as Flashback
    from recbole_poi.models.rivals.fpmclr import FPMCLR as FPMCLR
    from recbole_poi.models.rivals.geosan import GeoSAN as GeoSAN
    from recbole_poi.models.rivals.getnext import GETNext as GETNext
    from recbole_poi.models.rivals.lstm import LSTM as LSTM
    from recbole_poi.models.rivals.lstpm import LSTPM as LSTPM
    from recbole_poi.models.rivals.plspl import PLSPL as PLSPL
    from recbole_poi.models.rivals.sgrec import SGRec as SGRec
    from recbole_poi.models.rivals.stan import STAN as STAN
    from recbole_poi.models.rivals.stgn import STGN as STGN
    from recbole_poi.models.rivals.sthgcn import STHGCN as STHGCN
    from recbole_poi.models.rivals.strnn import STRNN as STRNN
    from recbole_poi.models.s2grec.model import S2GRec as S2GRec
    from recbole_poi.plugin.case_study import full_sort_scores as full_sort_scores
    from recbole_poi.plugin.case_study import full_sort_topk as full_sort_topk
    from recbole_poi.plugin.config import Config as Config
    from recbole_poi.plugin.config import get_model as get_model
    from recbole_poi.plugin.config import init_seed as init_seed
    from recbole_poi.plugin.data import create_dataset as create_dataset
    from recbole_poi.plugin.data import data_preparation as data_preparation
    from recbole_poi.plugin.quick_start import load_data_and_model as load_data_and_model
    from recbole_poi.plugin.quick_start import run_recbole as run_recbole
    from recbole_poi.plugin.trainer import Trainer as Trainer
    from recbole_poi.plugin.trainer import get_trainer as get_trainer
    from recbole_poi.serving.recommender import load as load

__version__ = "0.2.0"

_MODULES = {
    "convert": "conversion.convert",
    "stats": "commands.stats",
    "list_models": "commands.list_models",
    "export": "commands.export",
    "run": "commands.run",
    "evaluate": "commands.evaluate",
    "compare": "commands.compare",
    "tune": "commands.tune",
    "HyperTuning": "commands.hyper_tuning",
    "objective_function": "commands.hyper_tuning",
    "update": "commands.update",
    "replay": "commands.replay",
    "serve": "commands.serve",
    "load": "serving.recommender",
    "register": "models.registry",
    "NextPlaceModel": "models.base",
    "PlannedModel": "models.base",
    "Needs": "batches.needs",
    "Plan": "batches.plan",
    "Along": "batches.plan",
    "Config": "plugin.config",
    "get_model": "plugin.config",
    "init_seed": "plugin.config",
    "create_dataset": "plugin.data",
    "data_preparation": "plugin.data",
    "get_trainer": "plugin.trainer",
    "Trainer": "plugin.trainer",
    "run_recbole": "plugin.quick_start",
    "load_data_and_model": "plugin.quick_start",
    "full_sort_scores": "plugin.case_study",
    "full_sort_topk": "plugin.case_study",
    "GSBPL": "models.gsbpl.model",
    "S2GRec": "models.s2grec.model",
    "HabitRec": "models.habitrec.model",
    "Popular": "models.counting",
    "UserFrequency": "models.counting",
    "UserMarkov": "models.counting",
    "LSTM": "models.rivals.lstm",
    "FPMCLR": "models.rivals.fpmclr",
    "STRNN": "models.rivals.strnn",
    "STGN": "models.rivals.stgn",
    "ATSTLSTM": "models.rivals.atstlstm",
    "DeepMove": "models.rivals.deepmove",
    "LSTPM": "models.rivals.lstpm",
    "Flashback": "models.rivals.flashback",
    "PLSPL": "models.rivals.plspl",
    "STAN": "models.rivals.stan",
    "GeoSAN": "models.rivals.geosan",
    "ASGNN": "models.rivals.asgnn",
    "SGRec": "models.rivals.sgrec",
    "GETNext": "models.rivals.getnext",
    "STHGCN": "models.rivals.sthgcn",
    "Histories": "data.histories",
}
__all__ = ["InputError"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
