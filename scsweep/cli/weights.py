"""`scsweep weights`: show a model's licence, and fetch its files from their publisher."""

from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from rich.console import Console

from scsweep.methods.program import Program, Published
from scsweep.methods.registry import found
from scsweep.orchestrator.config.presets import members
from scsweep.orchestrator.downloads import showing_progress
from scsweep.tasks.embed.external.weights import fetch, listed, to_fetch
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
            f"  Its publisher offers no direct download. Get {listed(asset.files)} from that page, "
            f"and name their folder: --set {method}.{setting}=FOLDER"
        )
        return False
    console.print(f"  size     {_size(asset)}\n  SHA-256  {_checked(asset)}")
    if to_fetch(asset) and not accepts():
        return False
    with showing_progress(console) as show:
        console.print(f"  kept in  {fetch(asset, show)}")
    return True


def _size(asset: Published) -> str:
    if asset.size_mb is None:
        return "not known until the download starts"
    return f"about {asset.size_mb} MB" if asset.size_mb < 1000 else f"about {asset.size_mb / 1000:.1f} GB"


def _checked(asset: Published) -> str:
    if not asset.sha256:
        return "none is known, so the download is not checked"
    if asset.sha256.keys() >= set(asset.urls) or asset.sha256.keys() >= set(asset.files):
        return "checked"
    return f"checked for {', '.join(asset.sha256)}; none is known for the rest"
