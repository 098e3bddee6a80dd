from pathlib import Path

import torch

from recbole_poi.files import PROPERTIES
from recbole_poi.models import registry
from recbole_poi.models.gsbpl.encoder import GraphEncoder
from recbole_poi.models.s2grec import model as s2grec
from recbole_poi.models.s2grec.gsan import StructureBias
from recbole_poi.runs.folder import RunFolder
from recbole_poi.runs.model_run import ModelRun
from recbole_poi.settings.text import shipped_settings
from recbole_poi.testing import ModelContract
from recbole_poi.testing.probes import tiny_city
from recbole_poi.testing.vital_signs import dead_parts

EXAMPLES = Path(__file__).parents[2] / "docs/example"
LARGE_CATALOGUE = {"sampled_softmax_above": 0, "softmax_samples": 16}
FIRST_EPOCHS = {"epochs": 2, "learning_rate_decay": 1}  # layers die while the learning rate is highest


class TestGSBPL(ModelContract):
    model = "GSBPL"
    settings = {"embedding_size": 16, "n_heads": 2, "MAX_ITEM_LIST_LENGTH": 20, "dropout_prob": 0.2}


class TestGSBPLWithBPR(TestGSBPL):
    settings = TestGSBPL.settings | {"loss_type": "BPR", "train_neg_sample_args": {"sample_num": 16}}
    learning = TestGSBPL.learning | {"contrastive_weight": 0.05}  # BPR's loss is far smaller than cross-entropy


class TestS2GRec(ModelContract):
    model = "S²GRec"
    settings = {"embedding_size": 16, "MAX_ITEM_LIST_LENGTH": 20}


class TestDeepS2GRecOnALargeCatalogue(TestS2GRec):
    settings = (
        TestS2GRec.settings
        | {"embedding_size": 32, "n_layers": 2, "n_heads": 2, "MAX_ITEM_LIST_LENGTH": 8}
        | LARGE_CATALOGUE
    )


class TestHabitRec(ModelContract):
    model = "HabitRec"


class TestHabitRecWithTargetTimeOnALargeCatalogue(TestHabitRec):
    settings = {"target_time": True} | LARGE_CATALOGUE


class TestPopular(ModelContract):
    model = "Popular"


class TestUserFrequency(ModelContract):
    model = "UserFrequency"


class TestUserMarkov(ModelContract):
    model = "UserMarkov"


class LongSchedule(ModelContract):
    def test_no_part_is_dead_after_training_with_the_default_settings(self):
        assert dead_parts(self.model, **FIRST_EPOCHS) == []


class Rival(LongSchedule):
    settings = {"embedding_size": 16, "MAX_ITEM_LIST_LENGTH": 8, "dropout_prob": 0.1}
    learning = ModelContract.learning | {"layer_rate": 1}


class TestLSTM(Rival):
    model = "LSTM"
    settings = Rival.settings | {"hidden_size": 16}


class TestFPMCLR(Rival):
    model = "FPMC-LR"
    settings = Rival.settings | {"basket_hours": 1}


class TestSTRNN(Rival):
    model = "ST-RNN"


class TestSTGN(TestLSTM):
    model = "STGN"


class TestATSTLSTM(Rival):
    model = "ATST-LSTM"


class TestDeepMove(TestLSTM):
    model = "DeepMove"


class TestLSTPM(TestLSTM):
    model = "LSTPM"


class TestFlashback(Rival):
    model = "Flashback"


class TestPLSPL(TestLSTM):
    model = "PLSPL"


class TestSTAN(Rival):
    model = "STAN"


class TestGeoSAN(Rival):
    model = "GeoSAN"


class TestASGNN(Rival):
    model = "ASGNN"
    learns_order = False  # its attention knows no positions, and a round of five is a ring without a last node


class TestSGRec(Rival):
    model = "SGRec"


class TestGETNext(Rival):
    model = "GETNext"


class TestSTHGCN(Rival):
    model = "STHGCN"
    settings = Rival.settings | {"embedding_size": 8}
    learning = Rival.learning | {"layer_rate": 0.1, "learning_rate": 0.03}


class TestGRU4Rec(LongSchedule):
    model = "GRU4Rec"
    settings = {"MAX_ITEM_LIST_LENGTH": 6, "hidden_size": 32}


TRANSFORMER = {"hidden_size": 32, "inner_size": 32, "initializer_range": 0.2}
TRANSFORMER |= {"n_layers": 1, "hidden_dropout_prob": 0, "attn_dropout_prob": 0}


class Stock(ModelContract):
    settings = {"MAX_ITEM_LIST_LENGTH": 6}
    test_no_part_is_dead_after_training_with_the_default_settings = None  # their layers and defaults are RecBole's


class TestSASRec(Stock):
    model = "SASRec"
    settings = Stock.settings | TRANSFORMER


class TestBERT4Rec(Stock):
    model = "BERT4Rec"
    settings = Stock.settings | TRANSFORMER


class TestFEARec(Stock):
    model = "FEARec"
    settings = Stock.settings | TRANSFORMER | {"n_layers": 2, "hidden_size": 16}
    learns_order = False  # it mixes the window's frequencies, and gets the order right only by chance


class TestRepeatNet(Stock):
    model = "RepeatNet"


class TestS3Rec(Stock):
    model = "S3Rec"
    settings = Stock.settings | TRANSFORMER | {"pretrain_epochs": 1}


class TestSHAN(Stock):
    model = "SHAN"
    learns_order = False


class TestSINE(Stock):
    model = "SINE"
    learns_order = False
    settings = Stock.settings | {"embedding_size": 32, "prototype_size": 10}


class TestTheExampleOfTheDocs(ModelContract):
    model = f"{EXAMPLES / 'last_places.py'}:LastPlaces"


class TestTheExampleWithAPlan(ModelContract):
    model = f"{EXAMPLES / 'recent_places.py'}:RecentPlaces"


class TestTheTimeAwareExample(ModelContract):
    model = f"{EXAMPLES / 'time_aware.py'}:TimeAware"


class TestTheRecipeWithTransitions(ModelContract):
    model = f"{EXAMPLES / 'recipes.py'}:Crowd"

    def test_it_follows_a_planted_pattern(self, tmp_path):
        run = ModelRun(*self.prepared(tiny_city(planted=True)))
        assert run.execute(RunFolder(tmp_path), restart=True)["test"]["recall@1"] == 1


class TestTheRecipeWithWindows(ModelContract):
    model = f"{EXAMPLES / 'recipes.py'}:Windowed"


class TestTheRecipeWithOnePass(ModelContract):
    model = f"{EXAMPLES / 'recipes.py'}:OnePass"


def test_each_model_that_we_wrote_or_patched_is_under_contract():
    covered = {registry.find(suite.model).name for name, suite in list(globals().items()) if name.startswith("Test")}
    assert covered >= {name for name in registry.BUILT_IN if "recbole_poi" in registry.find(name).cls.__module__}


def test_a_graph_encoder_that_starts_at_random_is_found_dead(monkeypatch):
    monkeypatch.setattr(GraphEncoder, "_start_as_pass_through", lambda self: None)
    fast = {"pass_through_rate": 1, "embedding_size": 50, "n_heads": 8, "graph_stride": 32}
    assert "ReLU 1 of online.mlp.1" in [sign.part for sign in dead_parts("GSBPL", **fast, **FIRST_EPOCHS)]


def test_a_constant_branch_and_a_loss_without_a_gradient_are_found_dead(monkeypatch):
    monkeypatch.setattr(StructureBias, "forward", lambda self, pairs: torch.ones(2, len(pairs.hops)))
    monkeypatch.setattr(s2grec, "info_nce", lambda views, *rest: 1 + 0 * views.sum((0, 2)))
    assert [sign.part for sign in dead_parts("S2GRec", epochs=1)] == ["structure", "loss term 2"]


def test_gsbpl_is_alive_with_the_papers_settings():
    papers = shipped_settings(PROPERTIES / "paper/GSBPL-foursquare.yaml")
    assert dead_parts("GSBPL", **papers | FIRST_EPOCHS) == []
