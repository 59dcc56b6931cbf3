"""Temporary folders that a killed worker has left."""

import os
from pathlib import Path

from dispatcher.repository.scratch import scratch_folder
from dispatcher.service.prune import prune_daily


def test_an_old_one_is_pruned_and_a_new_one_and_a_mirror_of_that_name_are_not(app):
    with app.context() as context:
        mirror = context.state_dir.mirror("scratch-pad")
        mirror.mkdir()
        with scratch_folder(mirror) as old, scratch_folder(mirror) as new:
            os.utime(old, (0, 0)), os.utime(mirror, (0, 0))
            prune_daily(context, lambda: False)
            assert [Path(path).exists() for path in (old, new, mirror)] == [False, True, True]
