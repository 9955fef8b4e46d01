"""`scsweep run` on the cluster that this starts in.

ray submit clusters/aws.yaml clusters/submit.py --tmux -- data/cohort.csv --out s3://BUCKET/first
"""

import sys

from scsweep.cli.main import app

if __name__ == "__main__":
    app(["run", "--address", "auto", *sys.argv[1:]], prog_name="scsweep")
