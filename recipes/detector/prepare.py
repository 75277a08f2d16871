"""Builds the scene composer's inputs: photos, simulated frames and cut-outs."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain

from recipes.detector.cutouts import Segmenter, crop_isolated_ships, pad_tight_crop
from recipes.detector.datasets import Sample, load_river_crops
from recipes.detector.pretrained import PatchEncoder
from recipes.detector.scenes import SceneComposer
from recipes.detector.simulated import render_samples

SCENERY_COUNT = 96
FRAMES_PER_SCENERY = 24
CUTOUT_GROUPS = {
    "small craft": ("types-web", "types-roboflow"),
    "sea-going ships": ("types-godl", "boxed-ships"),
    "river ships": ("seaships",),
}
MAX_CROPS_PER_GROUP = 1500


def render_simulated_samples() -> list[Sample]:
    with ProcessPoolExecutor() as executor:
        groups = executor.map(partial(render_samples, frame_count=FRAMES_PER_SCENERY), range(SCENERY_COUNT))
        return list(chain.from_iterable(groups))


def create_composer(samples: dict[str, list[Sample]], encoder: PatchEncoder) -> SceneComposer:
    crops = {}
    for name, sources in CUTOUT_GROUPS.items():
        group = list(crop_isolated_ships(chain.from_iterable(samples[source] for source in sources)))
        crops[name] = group[:: len(group) // MAX_CROPS_PER_GROUP + 1]
    segmenter = Segmenter(encoder, list(chain.from_iterable(crops.values())))
    crops["tightly cropped river ships"] = [pad_tight_crop(image) for image in load_river_crops()]
    cutouts = {name: segmenter.extract_cutouts(group) for name, group in crops.items()}
    print("Samples:", {source: len(items) for source, items in samples.items()})
    print("Cut-outs:", {name: f"{len(cutouts[name])} of {len(crops[name])}" for name in crops})
    return SceneComposer(samples, list(cutouts.values()))
