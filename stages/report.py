"""Write the report on the collections, runs and mask types that params.yaml lists.

Usage: python stages/report.py
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("report", *sys.argv[1:])
