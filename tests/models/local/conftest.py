import pytest
import torch


@pytest.fixture(autouse=True)
def two_threads():
    """The engine runs two chunks at once only on an even number of threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
