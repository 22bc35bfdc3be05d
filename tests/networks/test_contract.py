"""What every model in the registry must do. Backbones have seeded random weights."""

import copy
import json
from contextlib import nullcontext
from functools import partial
from unittest import mock

import cv2
import numpy as np
import pytest
import timm
import torch
from helpers import get_mural, run_mogao
from safetensors.torch import save_file
from torchvision.models.vgg import cfgs, make_layers

from mogao.errors import MogaoError
from mogao.lines.conditioning import Conditioning, ConditioningBuilder, RepeatFeatures
from mogao.networks import backbones
from mogao.networks.recipe import TensorBatch
from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.registry import MODELS
from mogao.runs.inference import load_generator
from mogao.training.distributed import DistributedContext
from mogao.training.step import TrainStep

CPU = torch.device("cpu")
LAST_PHASE_PROGRESS = 0.9
VGG_CHANNEL_DIVISOR = 8  # narrow VGGs are faster; test_backbones.py checks the real layouts
PARAMETER_COUNTS = {  # of the generator and the discriminator, from the specifications
    "stma": (7_933_478, 2_763_776),
    "stma-no-block": (2 * 1_236_131, 2_763_776),
    "stma-msda-only": (2 * 7_100_675, 2_763_776),
    "stma-swin-only": (2 * 4_928_707, 2_763_776),
    "stma-no-histogram-loss": (7_933_478, 2_763_776),
    "stma-no-mask-loss": (7_933_478, 2_763_776),
    "lisk": (15_087_788, 2_764_737),
    "medfe": (103_118_630, 2 * 2_764_737),
    "madf": (85_139_966, 0),
    "context-encoder": (71_321_536, 2_896_896),
    "muralnet": (11_895_367, 2_763_776),
    "edgeconnect": (21_535_684, 2_762_752 + 2_763_776),
    "ctsdg": (52_147_789, 5_531_729),
    "aotgan": (15_200_835, 2_763_777),
    "mat": (59_779_834, 36_083_330),
    "loom": (850_572, 0),  # from docs/models.md
    "lama": (27_048_835, 6_962_369),
}


def count_parameters(module):
    if module is None:
        return 0
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.fixture(scope="module")
def backbone_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("backbones")
    torch.manual_seed(0)
    for name, config in (("vgg16", "D"), ("vgg19", "E")):
        layers = make_layers([entry if entry == "M" else entry // VGG_CHANNEL_DIVISOR for entry in cfgs[config]])
        for parameter in layers.parameters():
            if parameter.ndim > 1:
                torch.nn.init.kaiming_normal_(parameter)
        save_file(layers.state_dict(prefix="features."), directory / name)
    save_file(timm.create_model("resnet50").state_dict(), directory / "resnet50")
    return {path.name: path for path in directory.iterdir()}


class SmallModel:
    """A narrow model with a batch, and its losses and gradients from one training step in each phase."""

    def __init__(self, name, backbone_paths, **settings):
        torch.manual_seed(0)
        width = 0.25 if name.startswith("stma") else 0.125  # a ReLU of two channels may be dead by chance
        self.run = RunParams(
            model=name, width=width, crop=64, backbone="published", backbone_weights=backbone_paths, **settings
        )
        vgg_channels = [channels // VGG_CHANNEL_DIVISOR for channels in backbones.VGG_CHANNELS]
        with mock.patch.object(backbones, "VGG_CHANNELS", vgg_channels):
            self.recipe = MODELS.load(name)(self.run)
        for parameter in self.recipe.generator.parameters():
            if not parameter.any():  # a weight of zero would block the gradients of earlier layers
                parameter.data += 0.02 * torch.randn_like(parameter)

        size = self.run.crop_size
        self.images = np.stack([cv2.resize(get_mural(seed)[100:356, 200:456], (size, size)) for seed in range(2)])
        self.masks = np.zeros((2, size, size), bool)
        self.masks[0, 10:40, 20:45] = True
        self.masks[1, 30:, :35] = True
        self.batch = self.build_batch(self.images)

        self.train_step = TrainStep(self.recipe, self.run, DistributedContext(CPU))
        self.terms = {}
        self.gradients = {}
        for progress in (*self.recipe.PHASES, LAST_PHASE_PROGRESS):
            self.terms |= self.train_step(self.batch, 0, progress)
            for parameter_name, parameter in self.recipe.named_parameters():
                if parameter.grad is not None:
                    self.gradients[parameter_name] = parameter.grad.abs() + self.gradients.get(parameter_name, 0)

    def build_batch(self, images):
        conditioning = ConditioningBuilder.from_run(self.run, LineParams())(images, self.masks)
        samples = [self.recipe.targets(image) for image in images]
        targets = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
        return TensorBatch.from_arrays(images, self.masks, conditioning, targets, CPU)

    @torch.no_grad()
    def inpaint_batch(self, batch):
        return copy.deepcopy(self.recipe.generator).eval().inpaint_batch(batch)


@pytest.fixture(scope="module", params=MODELS.list_names())
def model(request, backbone_paths):
    return SmallModel(request.param, backbone_paths)


def test_models_command_lists_the_specified_parameter_counts():
    actual = {entry["name"]: entry["parameters"] for entry in json.loads(run_mogao("models", "--json"))}
    expected = {name: generator_count for name, (generator_count, _) in PARAMETER_COUNTS.items()}
    assert {name: actual[name] for name in MODELS.list_names()} == expected
    assert actual["telea"] == 0


def test_discriminator_has_the_specified_parameter_count(model):
    with torch.device("meta"):
        recipe = type(model.recipe)(RunParams(model=model.run.model))
    _, expected = PARAMETER_COUNTS[model.run.model]
    assert count_parameters(recipe.discriminator) == expected


def test_shapes_are_consistent_at_a_width_that_is_no_power_of_two(model, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not support the meta device
    with torch.device("meta"):
        generator = type(model.recipe).GENERATOR(0.375)
        batch = model.batch.map_tensors(lambda tensor: torch.empty(2, tensor.shape[1], 256, 256))
    if hasattr(generator, "is_given_edges"):  # EdgeConnect branches on its value
        generator.is_given_edges = torch.tensor(False)
    assert generator.inpaint_batch(batch).shape == (2, 3, 256, 256)


def test_every_loss_is_active_and_every_parameter_gets_a_gradient(model):
    expected_terms = {name for name, weight in model.run.card.losses.items() if weight}
    assert model.terms.keys() - {"discriminator", "penalty"} == expected_terms
    assert all(term.isfinite() and term != 0 for term in model.terms.values())
    for name, parameter in model.recipe.named_parameters():
        if name.startswith("backbone."):
            continue
        assert model.gradients[name].isfinite().all(), name
        if parameter.ndim != 1:  # a bias before a norm has a gradient of zero
            assert model.gradients[name].any(), name


def test_known_pixels_are_unchanged_and_masked_pixels_do_not_leak(model):
    restored = model.inpaint_batch(model.batch)
    assert torch.equal(restored * (1 - model.batch.mask), model.batch.damaged)
    assert 0 <= restored.min() <= restored.max() <= 1
    with_inverted_holes = np.where(model.masks[..., None], ~model.images, model.images)
    assert torch.equal(model.inpaint_batch(model.build_batch(with_inverted_holes)), restored)


def test_output_is_independent_of_the_batch_size(model):
    single_output = model.inpaint_batch(model.batch.map_tensors(lambda tensor: tensor[1:]))
    torch.testing.assert_close(single_output, model.inpaint_batch(model.batch)[1:], atol=1e-3, rtol=0)


def test_saved_weights_load_to_the_same_output(model, tmp_path):
    state = {name: value.contiguous() for name, value in model.recipe.generator.state_dict().items()}
    save_file(state, tmp_path / "weights.safetensors")
    with torch.inference_mode():
        actual = load_generator(tmp_path, model.run.model, model.run.width, "cpu", "").inpaint_batch(model.batch)
    torch.testing.assert_close(actual, model.inpaint_batch(model.batch), atol=1e-3, rtol=0)


def copy_discriminator_state(recipe):
    if recipe.discriminator is None:
        return None
    gradients = [parameter.grad for parameter in recipe.discriminator.parameters() if parameter.grad is not None]
    return copy.deepcopy([recipe.discriminator.state_dict(), gradients])


def test_generator_update_keeps_the_discriminator_and_runs_the_backbone_once_per_image(model, monkeypatch):
    recipe = model.recipe
    update_discriminator = model.train_step._update_discriminator
    discriminator_state = None
    backbone_inputs = []

    def update_and_copy_discriminator(*args):
        nonlocal discriminator_state
        terms = update_discriminator(*args)
        discriminator_state = copy_discriminator_state(recipe)
        return terms

    def record_backbone_inputs(_, inputs):
        backbone_inputs.extend(image.detach().numpy().tobytes() for image in inputs[0])

    monkeypatch.setattr(model.train_step, "_update_discriminator", update_and_copy_discriminator)
    has_backbone = recipe.backbone is not None
    initial_state = copy.deepcopy(recipe.generator.state_dict())
    with recipe.backbone.register_forward_pre_hook(record_backbone_inputs) if has_backbone else nullcontext():
        model.train_step(model.batch, 1, LAST_PHASE_PROGRESS)
    torch.testing.assert_close(copy_discriminator_state(recipe), discriminator_state, atol=0, rtol=0)
    assert any(not torch.equal(value, initial_state[name]) for name, value in recipe.generator.state_dict().items())
    assert bool(backbone_inputs) == has_backbone
    assert len(set(backbone_inputs)) == len(backbone_inputs)


@pytest.mark.parametrize("name", ["stma", "muralnet", "edgeconnect", "loom"])
def test_oracle_track_uses_the_lines_inside_the_hole(name, backbone_paths):
    model = SmallModel(name, backbone_paths, track="oracle")
    batch = model.batch
    known_lines = batch.conditioning.lines * (1 - batch.mask)
    erased_batch = batch._replace(conditioning=batch.conditioning._replace(lines=known_lines))
    assert not torch.equal(known_lines, batch.conditioning.lines)
    assert not any(parameter_name.startswith("generator.edges") for parameter_name in model.gradients)
    assert not torch.equal(model.inpaint_batch(batch), model.inpaint_batch(erased_batch))


def test_fine_stage_is_frozen_in_the_first_phase_and_backpropagates_to_the_coarse_stage_later(backbone_paths):
    model = SmallModel("stma", backbone_paths, losses={"adversarial": 0})
    generator = model.recipe.generator
    initial_fine_state = copy.deepcopy(generator.fine.state_dict())
    assert model.recipe.discriminator is None
    assert set(model.train_step(model.batch, 0, 0.4)) == {"l1", "ms_ssim", "mask"}
    torch.testing.assert_close(generator.fine.state_dict(), initial_fine_state, atol=0, rtol=0)
    model.recipe.enter_phase(1)
    generator.zero_grad()
    generator.inpaint_batch(model.batch).sum().backward()
    assert generator.coarse.to_rgb.weight.grad.any()


def test_compiled_step_matches_eager_step(backbone_paths, monkeypatch):
    """The step is traced as for a GPU, but without code generation, which takes minutes."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    eager = SmallModel("aotgan", backbone_paths, compile=False)
    compiled = SmallModel("aotgan", backbone_paths, compile=True)
    torch.testing.assert_close(compiled.terms, eager.terms, rtol=1e-3, atol=1e-5)


def compute_loom_gradient(width, precision):
    """Return the weight gradient of loom's most dilated convolution after one step."""
    torch.manual_seed(0)
    run = RunParams(model="loom", width=width, precision=precision)
    recipe = MODELS.load("loom")(run)
    image, lines, *repeat_features = torch.rand(1, 13, 256, 256).split([3, 1, 3, 3, 1, 1, 1], dim=1)
    torch.nn.init.normal_(recipe.generator.head.weight, std=0.1)
    batch = TensorBatch(image, lines.round(), Conditioning(lines, RepeatFeatures(*repeat_features)), {})
    TrainStep(recipe, run, DistributedContext(CPU))(batch, 0, 0.5)
    return recipe.generator.body[2][0].weight.grad


@pytest.mark.parametrize("width", [0.125, 0.5])
def test_cpu_bfloat16_gradients_match_float32(width):
    actual, expected = compute_loom_gradient(width, "bfloat16"), compute_loom_gradient(width, "float32")
    assert (actual - expected).norm() < 0.2 * expected.norm()


@pytest.mark.parametrize("width", [0.25, 0.375])  # 24 and 36 channels
def test_cpu_bfloat16_is_rejected_where_torch_computes_wrong_gradients(width):
    with pytest.raises(MogaoError, match="wrong bfloat16 gradients"):
        compute_loom_gradient(width, "bfloat16")


def test_bfloat16_losses_match_float32(backbone_paths):
    model = SmallModel("stma", backbone_paths)
    recipe, batch = model.recipe, model.batch
    expected = recipe.generator_losses(batch, recipe.generate(batch))
    with torch.autocast("cpu", torch.bfloat16):
        actual = recipe.generator_losses(batch, recipe.generate(batch))
    torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.01)


def test_stma_histogram_loss_depends_on_the_fine_output_only(backbone_paths):
    model = SmallModel("stma", backbone_paths)
    intact = model.batch.intact

    def compute_histogram_term(coarse, fine):
        outputs = {"picture": fine, "stages": torch.cat([coarse, fine])}
        return model.recipe.pixel_terms(model.batch, outputs)["histogram"]

    assert compute_histogram_term(coarse=intact / 2, fine=intact) == 0
    assert compute_histogram_term(coarse=intact, fine=intact / 2) > 0


def test_stma_discriminator_ends_in_a_leaky_relu(backbone_paths):
    discriminator = SmallModel("stma", backbone_paths).recipe.discriminator
    images = 10 * torch.randn(4, 3, 64, 64)
    features = discriminator.compute_activations(images)[3]
    logits = discriminator[4][0](features)
    assert (logits < 0).any()
    torch.testing.assert_close(discriminator(images), torch.where(logits < 0, 0.2 * logits, logits))
