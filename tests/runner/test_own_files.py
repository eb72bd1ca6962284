"""Which of the files that a trial used count as the user's."""

import os
import sys
from dataclasses import replace

from numabench.runner.own_files import OwnFiles
from numabench.worker.files.used_files import UsedFiles
from tests.support.synthetic import SyntheticRun


def test_a_data_set_is_the_users_and_the_interpreter_is_not(tmp_path):
    data = tmp_path / "rows.csv"
    data.write_text("1")
    used = UsedFiles()
    used.read = {str(data), os.path.realpath(sys.executable), "/etc/passwd"}
    run = SyntheticRun({})
    run.header = replace(run.header, started="2099-01-01T00:00:00+00:00")
    own = OwnFiles(run, tmp_path)
    own.add(used, side=None)
    assert list(own.data) == ["rows.csv"]
