import pytest
import torch


@pytest.fixture(autouse=True)
def seeded_and_single_threaded():
    """These maps are tiny, so more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
