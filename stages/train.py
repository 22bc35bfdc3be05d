"""Train one run on one collection.

Usage: python stages/train.py COLLECTION RUN
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("train", *sys.argv[1:])
