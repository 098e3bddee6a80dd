from pathlib import Path

from recbole_poi.testing import ModelContract

LARGE_CATALOGUE = {"sampled_softmax_above": 0, "softmax_samples": 16}


class TestGSBPL(ModelContract):
    model = "GSBPL"
    settings = {"embedding_size": 16, "n_heads": 2, "MAX_ITEM_LIST_LENGTH": 20}


class TestGSBPLWithBPR(TestGSBPL):
    settings = TestGSBPL.settings | {"loss_type": "BPR", "train_neg_sample_args": {"sample_num": 16}}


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


class TestSASRec(ModelContract):
    model = "SASRec"
    settings = {"MAX_ITEM_LIST_LENGTH": 6, "n_layers": 1, "inner_size": 32}


class TestGRU4Rec(ModelContract):
    model = "GRU4Rec"
    settings = {"MAX_ITEM_LIST_LENGTH": 6, "hidden_size": 32}


class TestTheExampleOfTheDocs(ModelContract):
    model = f"{Path(__file__).parents[2] / 'docs/example/last_places.py'}:LastPlaces"
