import pytest

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def small_gguf():
    """The path of a real model that is small enough for tests. The first use downloads it."""
    from gofer.models.local.weights import gguf_path

    return gguf_path(SMALL_MODEL)
