"""Group the images, select their tiles, and assign whole groups to the splits.

Usage: python stages/split.py
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("split", *sys.argv[1:])
