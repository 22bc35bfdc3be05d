"""Validate params.yaml, and record what DVC cannot see: imported code and external files.

Usage: python stages/fingerprint.py
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("fingerprint", *sys.argv[1:])
