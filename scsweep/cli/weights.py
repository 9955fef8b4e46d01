"""`scsweep weights`: show a model's licence, and fetch its files from their publisher."""

from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from rich.console import Console

from scsweep.methods.program import Program, Published
from scsweep.methods.registry import found
from scsweep.orchestrator.config.presets import members
from scsweep.orchestrator.downloads import showing_progress
from scsweep.tasks.embed.external.weights import cached_at, fetch, missing
from scsweep.util.console import plain_console


def fetch_weights(names: Sequence[str], accepts: Callable[[], bool]) -> bool:
    """Whether all that these methods need is now in the cache."""
    console = plain_console()
    complete = True
    for wanted in [member for name in names for member, _ in members(name)]:
        with found(wanted) as method:
            assets = method.function.assets if isinstance(method.function, Program) else {}
        published = {setting: asset for setting, asset in assets.items() if asset.page}
        if not published:
            console.print(f"{method.name} has nothing to fetch.")
        for setting, asset in published.items():
            if not _fetch_asset(console, method.name, setting, asset, accepts):
                complete = False
    return complete


def _fetch_asset(console: Console, method: str, setting: str, asset: Published, accepts: Callable[[], bool]) -> bool:
    """Show where it comes from, download it if the user accepts, and say whether it is now in the cache."""
    console.print(f"{method}, {setting}\n  page     {asset.page}\n  licence  {asset.licence}")
    for host in sorted({urlsplit(url).netloc for url in asset.urls.values()}):
        console.print(f"  from     {host}")
    if not asset.urls:
        console.print(
            f"  Its publisher offers no direct download. Get {', '.join(asset.files)} from that page, "
            f"and name their folder: --set {method}.{setting}=FOLDER"
        )
        return False
    if missing(cached_at(asset), asset) and not accepts():
        return False
    with showing_progress(console) as show:
        console.print(f"  kept in  {fetch(asset, show)}")
    return True
