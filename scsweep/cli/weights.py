"""`scsweep weights`: show a model's licence, and fetch its files from their publisher."""

from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from scsweep.methods.program import Program
from scsweep.methods.registry import found
from scsweep.orchestrator.config.presets import members
from scsweep.orchestrator.downloads import showing_progress
from scsweep.tasks.embed.external.weights import cached_at, fetch, missing
from scsweep.util.console import plain_console


def fetch_weights(names: Sequence[str], accepts: Callable[[], bool]) -> bool:
    """Whether all that these methods need is now in the cache."""
    console, complete = plain_console(), True
    for wanted in [member for name in names for member, _ in members(name)]:
        with found(wanted) as method:
            assets = method.function.assets if isinstance(method.function, Program) else {}
        published = {setting: asset for setting, asset in assets.items() if asset.page}
        if not published:
            console.print(f"{method.name} has nothing to fetch.")
        for setting, asset in published.items():
            console.print(f"{method.name}, {setting}\n  page     {asset.page}\n  licence  {asset.licence}")
            for host in sorted({urlsplit(url).netloc for url in asset.urls.values()}):
                console.print(f"  from     {host}")
            if not asset.urls:
                console.print(
                    f"  Its publisher offers no direct download. Get {', '.join(asset.files)} from that page, "
                    f"and name their folder: --set {method.name}.{setting}=FOLDER"
                )
                complete = False
            elif not missing(cached_at(asset), asset) or accepts():
                with showing_progress(console) as show:
                    console.print(f"  kept in  {fetch(asset, show)}")
            else:
                complete = False
    return complete
