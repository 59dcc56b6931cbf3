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
def installed_disk(image, tmp_path_factory):
    """A disk on which the units are installed, and none is enabled."""
    with Installation(image, image.debian, tmp_path_factory.mktemp("installed")) as guest:
        guest.boot()
        guest.install()
        guest.shut_down()
    return guest.disk


@pytest.fixture
def guest(image, installed_disk, tmp_path):
    """A freshly booted guest."""
    with Installation(image, installed_disk, tmp_path) as guest:
        guest.boot()
        yield guest
        guest.print_journal()
