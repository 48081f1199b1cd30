"""Benchmark the course against its peers in one run. Arguments select benchmarks.

python benchmarks/run.py [generation] [cold-start] [grading] [inputs] [projects]
"""

import platform
import sys
from importlib.metadata import version

from generation import compare_cold_start, compare_generation
from grading import compare_grading
from inputs import time_inputs
from projects import compare_projects

from course_tools.grading.processes import get_cpu_count

BENCHMARKS = {
    "generation": compare_generation,
    "cold-start": compare_cold_start,
    "grading": compare_grading,
    "inputs": time_inputs,
    "projects": compare_projects,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(BENCHMARKS):
        sys.exit(__doc__)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    print(f"{get_cpu_count()} cores, Python {platform.python_version()}, {libraries}")
    print("Each measurement is a median, with its range in brackets.")
    for name in sys.argv[1:] or BENCHMARKS:
        print(name, flush=True)
        BENCHMARKS[name]()
