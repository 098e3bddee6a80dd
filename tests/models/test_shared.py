import pytest
import torch
import torch.nn.functional as F
from helpers import assert_same_with_gradients

from recbole_poi.batches.candidates import sample_candidates
from recbole_poi.geo import to_cartesian
from recbole_poi.nn import losses
from recbole_poi.nn.dropout import Dropout
from recbole_poi.nn.geography import distance_km, squared_chords
from recbole_poi.nn.pairs import Pairs
from recbole_poi.training.optimiser import RowAdam, rate_left


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_pairs_against_dense_indexing():
    row, column = torch.randint(1, 6, (40,)).sort().values, torch.randint(8, (40,))
    pairs = Pairs(row, column, 7, heads=3)
    query, weight, table = (torch.randn(shape, requires_grad=True) for shape in ((3, 7, 5), (3, 40), (9, 5)))
    assert_same_with_gradients(pairs.dot(query, table), (query[:, row] * table[column]).sum(2), [query, table])
    dense = torch.zeros(3, 7, 5).index_add(1, row, weight[..., None] * table[column])
    assert_same_with_gradients(pairs.sum(weight, table), dense, [weight, table])


def test_softmax_loss_in_chunks_is_cross_entropy(monkeypatch):
    monkeypatch.setitem(losses._LOGITS_PER_CHUNK, "cpu", 100)
    query, table = torch.randn(11, 4, requires_grad=True), torch.randn(30, 4, requires_grad=True)
    target, correction = torch.randint(30, (11,)), torch.randn(30)
    weight = torch.rand(11)
    expected = F.cross_entropy(query @ table.T + correction, target, reduction="none") @ weight
    assert_same_with_gradients(losses.softmax_loss(query, table, target, weight, correction), expected, [query, table])


def test_softmax_loss_in_bfloat16_is_close(monkeypatch):
    query, table = torch.randn(64, 16, requires_grad=True), torch.randn(300, 16).mul(0.3).requires_grad_()
    arguments, found = (query, table, torch.randint(300, (64,)), torch.full((64,), 1 / 64)), []
    for rounded in (False, True):
        monkeypatch.setattr(losses, "cpu_multiplies_in_bfloat16", lambda rounded=rounded: rounded)
        loss = losses.softmax_loss(*arguments)
        found.append([loss, *torch.autograd.grad(loss, [query, table])])
    assert all(0 < (one - other).norm() < 0.02 * one.norm() for one, other in zip(*found, strict=True))


def test_each_batchs_sampled_denominator_is_unbiased():
    weight, batch = torch.rand(201), torch.arange(1000).repeat_interleave(3)
    certain = torch.tensor([3, 3, 9]).repeat(1000)
    sample, position = sample_candidates(certain, batch, 1000, 201, 50)
    assert torch.equal(sample.place[position], certain) and torch.equal(sample.batch[position], batch)
    estimate = weight[sample.place] @ sample.correction.exp() / 1000
    assert estimate.item() == pytest.approx(weight[1:].sum().item(), rel=0.015)


def test_dropout_keeps_its_share_and_the_mean():
    dropped = Dropout(0.6)(torch.ones(100_000))
    assert dropped.unique().tolist() == pytest.approx([0, 2.5])
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert Dropout(0.6).eval()(dropped) is dropped


def test_worked_values_of_the_schedules():
    assert [rate_left(0.5, done, 4) for done in (0, 0.9, 2.5)] == [1, 1, 0.25]
    assert [rate_left("linear", done, 4) for done in (0, 1, 3.5)] == [1, 0.75, 0.125]


def test_row_adam_is_adam_on_the_rows_in_use_and_leaves_the_rest():
    start = torch.randn(6, 3)
    sparse, dense = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    optimisers = RowAdam([sparse], 0.1, 0.01), torch.optim.Adam([dense], 0.1, weight_decay=0.01)
    for _ in range(3):
        for table, optimiser in zip((sparse, dense), optimisers, strict=True):
            optimiser.zero_grad()
            F.embedding(torch.tensor([1, 4, 1]), table, sparse=table is sparse).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(sparse[[1, 4]], dense[[1, 4]])
    assert torch.equal(sparse[[0, 2, 3, 5]], start[[0, 2, 3, 5]])


def test_distances_from_a_block_to_a_quarter_of_the_earth():
    position = torch.tensor(to_cartesian([0, 0, 0.001], [0, 90, 0]), dtype=torch.float32)
    assert distance_km(position, torch.tensor([0, 0]), torch.tensor([1, 2])).tolist() == pytest.approx(
        [10007.5, 0.1112], rel=1e-3
    )
    assert squared_chords(position, position)[0, 2].sqrt() == pytest.approx(0.1112, rel=1e-3)
