"""Runs a command, and writes its wall time, CPU time and peak MiB to the file that is named first.

A child's peak memory starts from its parent's, so this small process stands between the benchmark and the work.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

began = time.perf_counter()
code = subprocess.call(sys.argv[2:])
seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
mebibytes = used.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
Path(sys.argv[1]).write_text(f"{seconds} {used.ru_utime + used.ru_stime} {mebibytes}")
sys.exit(code)
