"""Write a line drawing for each of a collection's tiles.

Usage: python stages/lines.py COLLECTION
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("lines", *sys.argv[1:])
