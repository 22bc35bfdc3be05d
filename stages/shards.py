"""Write a collection's shards and its dataset card.

Usage: python stages/shards.py COLLECTION
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("shards", *sys.argv[1:])
