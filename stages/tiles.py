"""List a collection's tiles, each with its position, group, split and credits.

Usage: python stages/tiles.py COLLECTION
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("tiles", *sys.argv[1:])
