import os
import subprocess
import sys
import tempfile
import textwrap
import unittest

import ray


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        ray.init(num_cpus=4, num_gpus=1)
        cls.addClassCleanup(ray.shutdown)

    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def start(self, code, **env):
        """Starts another script, with the folder as its argument."""
        command = [sys.executable, "-c", textwrap.dedent(code), self.folder]
        options = {"stdout": subprocess.PIPE, "text": True, "env": {**os.environ, **env}}
        return self.enterContext(subprocess.Popen(command, **options))
