import pytest
from clinic import Clinic


@pytest.fixture(scope="package")
def clinic():
    with Clinic() as made:
        yield made
