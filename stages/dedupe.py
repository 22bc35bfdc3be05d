"""Find the images that show the same surface, across all collections.

Usage: python stages/dedupe.py
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("dedupe", *sys.argv[1:])
