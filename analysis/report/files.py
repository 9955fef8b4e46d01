"""Putting a report into its folder, and taking it out, without touching anything else there."""

import json
import logging
import re
from pathlib import Path

from scsweep.tasks.store.files import Files
from scsweep.tasks.store.owned import OwnedFiles, set_aside

logger = logging.getLogger(__name__)

REPORT = "report"
CATALOGUE = "catalogue.json"
_SLUG = r"[a-z0-9-]+-[0-9a-f]{6}"
# What a report could hold before 0.3.0, which began to record its files.
_UNRECORDED = re.compile(
    rf"""
      (index|figures|composition|cohort|datasets|methods|metrics|explorer)\.html
    | static/(atlas\.css|explorer\.js|tables\.js|sweep\.js)
    | tables/(ranks|paired|controls|scores|datasets)\.csv
    | (datasets|methods)/{_SLUG}\.html
    | maps/{_SLUG}/{_SLUG}\.png
    | figures/(
          cohort | maps-{_SLUG}
        | (rna|atac)-(
              rank-(labels|held_out|paper)(-{_SLUG})? | differences | scores-(biology|shape) | probes | run-time
            | components | ablation | encoders | graphs | baselines | all-methods
        )
    )\.(png|pdf)
    """,
    re.VERBOSE,
)


def install_report(built: Path, folder: Path, sweep_folder: Path) -> None:
    """Replace the report in `folder` with the one in `built`. No earlier page stays, since it may now be restricted."""
    _set_aside_unrecorded(folder, sweep_folder)
    OwnedFiles(Files(folder), REPORT).replace_with(built)


def remove_report(folder: Path, sweep_folder: Path) -> str | None:
    """Gives what to tell the user, if there was a report."""
    owned = OwnedFiles(Files(folder), REPORT)
    if not _set_aside_unrecorded(folder, sweep_folder) and not owned.names():
        return None
    message = f"The report in {folder} showed the last grid, and is removed. `scsweep report` writes a new one."
    if changed := owned.remove_all():
        message += f" These were changed since, so they stay and are outdated: {', '.join(changed)}."
    return message


def _set_aside_unrecorded(folder: Path, sweep_folder: Path) -> bool:
    """An earlier release's report is moved and not deleted, since nothing says whether a user edited it."""
    if OwnedFiles(Files(folder), REPORT).is_recorded or not _has_our_catalogue(folder):
        return False
    present = (path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    # The catalogue goes last, so that an interrupted move is taken up again.
    kept = set_aside(Files(folder), [*filter(_UNRECORDED.fullmatch, present), CATALOGUE], Files(sweep_folder))
    logger.warning("An earlier release wrote the report in %s. Its files are now in %s.", folder, kept)
    return True


def _has_our_catalogue(folder: Path) -> bool:
    try:
        return json.loads((folder / CATALOGUE).read_bytes())["generator"].startswith("scsweep ")
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return False
