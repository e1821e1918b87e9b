"""What all tests share, fixtures aside."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("KJIT_BUILD", "build")
CASES = ROOT / "tests/cases"
HAS_GPU = Path("/dev/nvidiactl").exists()


def stop_daemon(cache):
    environment = {**os.environ, "KJIT_CACHE_DIR": str(cache)}
    subprocess.run([BUILD / "bin/kjit", "daemon", "stop"], env=environment, capture_output=True, check=False)
