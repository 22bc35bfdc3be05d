"""Score one run on one collection's test tiles.

Usage: python stages/evaluate.py COLLECTION RUN
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("evaluate", *sys.argv[1:])
