import numpy as np
import pytest
import torch

from riverlens.core.boxes import Box
from riverlens.models.fgsr import SIZES, Describer, Design, FgsrNet, PyramidFusion
from riverlens.models.reid_batches import Collection, draw_batch
from riverlens.models.reid_losses import batch_softmax_loss, softmax_loss, triplet_loss
from riverlens.models.train_reid import RECIPES, Trainer
from riverlens.models.views import ONE_PHOTO, Photo
from riverlens.models.whitening import discriminant


def crop_for(network):
    return torch.randint(0, 255, (1, network.size.height, network.size.width, 3), dtype=torch.uint8)


def hulls(count, together=1):
    random = np.random.default_rng(0)
    photos = [[Photo(random.integers(0, 255, (20, 60, 3), np.uint8), Box(0, 0, 60, 20))] for _ in range(count)]
    return [Collection(photos, 1, ONE_PHOTO, together)]


@pytest.mark.parametrize(
    ("size", "layers", "patches", "fused"), [("paper", 12, 1024, (128, 128)), ("edge", 2, 108, (12, 36))]
)
def test_both_sizes_give_nine_parts_and_2304_values(size, layers, patches, fused):
    network = FgsrNet(Design(size)).eval()
    with torch.no_grad():
        features, (vector, type_map, _) = network(crop := crop_for(network)), Describer(network)(crop)
    assert (len(network.occlusion.encoder) - 1, network.occlusion.positions.shape[1]) == (layers, patches)
    assert (features.parts.shape, features.occlusion.shape) == ((1, 9, 256), (1, 1, *fused))
    assert (vector.shape, vector.norm().item()) == ((1, 2304), pytest.approx(1))
    assert torch.allclose(type_map, torch.nn.functional.adaptive_avg_pool2d(features.fused, 7), atol=1e-3)


@pytest.mark.parametrize(
    ("design", "values", "gone"),
    [
        (Design(fusion=False), 2304, "fusion.laterals"),
        (Design(occlusion=False), 2304, "occlusion"),
        (Design(transformer=False), 2304, "occlusion.encoder.0.merge"),
        (Design(branches="none"), 1024, "identity.horizontal"),
        (Design(branches="mgn"), 2048, "identity.reduce.8"),
        (Design(stripes=2), 1792, "identity.reduce.7"),
    ],
)
def test_each_ablation_leaves_its_module_out(design, values, gone):
    whole, network = FgsrNet(Design()), FgsrNet(design).eval()
    assert [any(name.startswith(gone) for name in one.state_dict()) for one in (whole, network)] == [True, False]
    assert Describer(network)(crop_for(network))[0].shape == (1, values)


def test_a_crop_and_its_mirror_image_in_haze_give_one_vector():
    describe, crop = Describer(network := FgsrNet(Design()).eval()), crop_for(network)
    assert (describe(crop)[0] @ describe(0.5 * crop.flip(2) + 90)[0].T).item() > 0.9999


def test_fusion_computes_equations_1_and_2():
    fusion = PyramidFusion([1, 1], stages=3)
    fusion.reduce = torch.nn.ModuleList([torch.nn.Identity()] * 2)
    fusion.laterals = torch.nn.ModuleList([torch.nn.Identity()] * 4)
    # The finest map is 1, then 1 + 10, then 11 + 10.
    assert fusion([torch.ones(1, 1, 4, 4), torch.full((1, 1, 2, 2), 10.0)]).unique().tolist() == [11]


def test_the_losses_match_values_worked_out_by_hand():
    parts, labels = torch.tensor([[1.0, 0], [0, 1], [0.6, 0.8], [0, 1]])[:, None], torch.tensor([0, 1, 0, 1])
    near, apart, between = 0.8**0.5, 2**0.5, 0.4**0.5
    assert triplet_loss(parts, labels).item() == pytest.approx(
        (max(0.3 + near - apart, 0) + 0.3 + near - between) / 4, abs=1e-3
    )
    likeness = np.array([[0.6, 0, 0], [1, 0, 0.8], [0.6, 0.8, 0.8], [1, 0, 0.8]]) / 0.08
    assert batch_softmax_loss(parts, labels).item() == pytest.approx(
        np.mean(np.log(np.exp(likeness).sum(1)) - likeness[:, 0]), abs=1e-4
    )
    assert softmax_loss(parts, labels, torch.eye(2)[None]).item() == pytest.approx(
        (3 * np.log(1 + np.exp(-1)) + np.log(1 + np.exp(0.2))) / 4
    )


def test_a_batch_has_k_views_of_p_hulls_and_keeps_sisters_together():
    crops, labels = draw_batch(hulls(20, together=2), SIZES["edge"], 6, 3, seed=1)
    drawn, counts = labels.unique(return_counts=True)
    assert (crops.shape, counts.tolist()) == ((18, 96, 288, 3), [3] * 6)
    assert (drawn // 2).unique(return_counts=True)[1].tolist() == [2] * 3


def test_the_discriminant_finds_a_faint_lasting_value_among_loud_changing_ones():
    torch.manual_seed(0)
    views = torch.randn(200, 4, 3).double() * torch.tensor([3, 0.2, 3]) + torch.randn(200, 1, 3) * torch.tensor(
        [2, 1, 0]
    )
    (direction,) = discriminant(views, 1).abs()
    assert direction[1] > 3 * max(direction[0], direction[2])


@pytest.mark.parametrize("recipe", RECIPES)
def test_training_reaches_every_module_and_a_resumed_run_repeats_it(recipe, tmp_path):
    def trainer():
        torch.manual_seed(0)
        return Trainer(FgsrNet(Design()), hulls(3), RECIPES[recipe], 2, "cpu")

    steps = (whole := trainer()).train()
    next(steps)
    torch.save(whole.state(), tmp_path / "state.pt")
    loss = next(steps)
    modules = whole.network.children()
    assert all(any(w.grad is not None and w.grad.any() for w in module.parameters()) for module in modules)
    (resumed := trainer()).restore(torch.load(tmp_path / "state.pt"))
    assert list(resumed.train()) == [loss]
    assert torch.equal(resumed.network.occlusion.positions, whole.network.occlusion.positions)
