"""`make rehearse-gpu`: rehearse.py RESULTS. Runs main.py on a stand-in card whose counter loses
10 ms of energy at each read."""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from stand_ins import SOURCES, with_gpus

with tempfile.NamedTemporaryFile() as state:
    environment = with_gpus(cuda=True, loss=0.01, state=state.name)
    environment["PYTHONPATH"] = str(SOURCES / "real_torch")
    main = Path(__file__).with_name("main.py")
    sys.exit(subprocess.call([sys.executable, main, sys.argv[1]], env=environment))
