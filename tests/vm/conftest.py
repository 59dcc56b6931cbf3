import platform
import shutil

import pytest

from tests.vm import image as images
from tests.vm.installation import Installation

_PROGRAMS = "qemu-system-x86_64", "qemu-img", "mmdebstrap", "fakeroot", "mke2fs"


@pytest.fixture(scope="session")
def image():
    for program in _PROGRAMS:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    if platform.machine() != "x86_64" or not platform.python_version().startswith(f"{images.PYTHON}."):
        pytest.skip(f"the guest is built with Python {images.PYTHON} on x86-64")
    return images.build()


@pytest.fixture(scope="session")
def installation(image, tmp_path_factory):
    with Installation(image, tmp_path_factory.mktemp("guest")) as guest:
        guest.boot()
        guest.install()
        yield guest


@pytest.fixture
def guest(installation):
    """The guest, with the units installed, none of them enabled, and no item."""
    installation.reset()
    yield installation
    installation.print_journal()
