"""Read a collection's images, and screen their candidate tiles.

Usage: python stages/catalog.py COLLECTION
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("catalog", *sys.argv[1:])
