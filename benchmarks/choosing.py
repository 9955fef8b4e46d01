"""Check `choose` against labels that it was not shown.

python -m benchmarks.choosing COUNTS.h5ad --out DIR [options of scsweep choose]

It runs `choose` with the labels hidden, and then with them, which scores the same embeddings again. It exits 1 unless
the first leader's score by labels is within 0.02 of the best.
"""

import argparse
import subprocess
import sys

import scsweep

TOLERANCE = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--label-key", default="cell_type")
    arguments, options = parser.parse_known_args()
    command = [sys.executable, "-m", "scsweep", "choose", arguments.data, "--out", arguments.out, *options]

    scores = []
    for label_key in ("", arguments.label_key):
        subprocess.run([*command, "--label-key", label_key], check=True)
        ranks = scsweep.load(arguments.out).rank()
        scores.append(ranks[ranks["role"].eq("ranked")].set_index("method")["score"])
    without_labels, with_labels = scores

    print(f"\n{without_labels.to_frame('without labels').assign(**{'with labels': with_labels}).round(3)}")
    named = without_labels.idxmax()
    loss = with_labels.max() - with_labels[named]
    print(f"Without labels, choose names {named}. Labels put it {loss:.3f} below the best, {with_labels.idxmax()}.")
    sys.exit(0 if loss <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
