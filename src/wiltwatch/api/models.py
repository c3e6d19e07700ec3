"""List the bundled models and the architectures."""

from typing import Any

from wiltwatch.inference.card import bundled_names, load_model
from wiltwatch.networks.catalogue import ARCHITECTURES
from wiltwatch.training.recipes import RECIPES


def list_models() -> dict[str, list[dict[str, Any]]]:
    """Return the bundled `models`, the `architectures` and the papers' training `recipes`."""
    shown = ("task", "architecture", "classes", "resolution", "threshold", "credit", "notes")
    cards = {name: load_model(name).card for name in bundled_names()}
    return {
        "models": [
            {"name": name, **{key: getattr(card, key) for key in shown}}
            for name, card in cards.items()
        ],
        "architectures": [
            {key: getattr(kind, key) for key in ("name", "task", "parameters", "summary")}
            for kind in ARCHITECTURES.values()
        ],
        "recipes": [{"name": name, **recipe} for name, recipe in RECIPES.items()],
    }
