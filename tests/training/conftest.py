import pytest


@pytest.fixture(scope="module", autouse=True)
def any_val_is_scored(request):
    """Let the tiny data sets here be validated. test_few_trees.py tests the real limit."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.name != "test_few_trees.py":
            patch.setattr("wiltwatch.training.plan.FEWEST_VAL_LABELS", 1)
        yield
