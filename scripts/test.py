"""Sets up .venv-test and runs the tests. Arguments go to pytest.

With --fast it sets up .venv-fast instead, which has no PyTorch, and runs only the tests that have no marker.
"""

import os
import sys

from environment import ROOT, become, prepare

arguments = [word for word in sys.argv[1:] if word != "--fast"]
if "--fast" in sys.argv:
    python = prepare(".venv-fast", "[dev]")
    arguments = ["-m", "not (torch or installers or servers or slow or gpu)", *arguments]
else:
    python = prepare(".venv-test", "[test]")
os.chdir(ROOT)
# Each worker may hold several copies of torch in memory.
become(str(python), "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", *arguments)
