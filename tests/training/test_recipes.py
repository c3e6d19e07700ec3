import json

import pytest

from wiltwatch.networks.mamba import Mamba
from wiltwatch.networks.yolov5 import YoloV5s, YoloV5sHybrid
from wiltwatch.training.recipes import RECIPES

NETWORKS = {"mamba": Mamba, "yolov5s": YoloV5s, "yolov5s-hybrid": YoloV5sHybrid}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_plain_and_builds_a_network_that_takes_its_crop(name):
    recipe = RECIPES[name]
    assert json.loads(json.dumps(recipe)) == recipe
    assert recipe["crop"] % NETWORKS[recipe["architecture"]](2, **recipe["options"]).multiple == 0
