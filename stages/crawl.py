"""Add a collection's sources to the raw store, and write a snapshot of them.

Usage: python stages/crawl.py COLLECTION
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("crawl", *sys.argv[1:])
