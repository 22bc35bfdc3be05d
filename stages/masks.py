"""Write one mask type's test masks.

Usage: python stages/masks.py MASK_TYPE
"""

import sys

from mogao.workspace.stages import run_stage

if __name__ == "__main__":
    run_stage("masks", *sys.argv[1:])
