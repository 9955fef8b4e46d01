"""Ways in which a number, written as <K>, can reach what ``mine.py:mine`` returns."""

from tests.helpers import written

PICK = "def pick(data=None, *, k=1):\n    return k\n"
FORMS = {
    "class decorator": f"""
import functools
class Fixed:
    def __init__(self, function, k):
        functools.update_wrapper(self, function)
        self.k = k
    def __call__(self):
        return self.__wrapped__(k=self.k)
{PICK}
helper = Fixed(pick, <K>)
def mine(data): return helper()
""",
    "wrapped partial as a helper": f"""
from functools import partial, update_wrapper
{PICK}
helper = update_wrapper(partial(pick, k=<K>), pick)
def mine(data): return helper()
""",
    "wrapped partial": """
from functools import partial, update_wrapper
def mine(data, *, k=1): return k
mine = update_wrapper(partial(mine, k=<K>), mine)
""",
    "decorator's default": """
import functools
def with_default(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **{"k": <K>, **kwargs})
    return wrapper
@with_default
def mine(data, *, k=1): return k
""",
    "generated class": """
import dataclasses
Config = dataclasses.make_dataclass("Config", [("k", int, <K>)])
def mine(data): return Config().k
""",
    "field metadata": """
import dataclasses
@dataclasses.dataclass
class Config:
    k: int = dataclasses.field(default=1, metadata={"k": <K>})
def mine(data): return dataclasses.fields(Config)[0].metadata["k"]
""",
    "pydantic model": """
import pydantic
class Config(pydantic.BaseModel):
    k: int = <K>
def mine(data): return Config().k
""",
    "names for type checkers only": """
from dataclasses import dataclass
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from scsweep import Data
@dataclass
class Config:
    data: Data | None = None
    k: int = <K>
def mine(data: Data, *, seed: int = 0) -> Data: return Config().k
""",
    "class annotation": """
from typing import Annotated, get_type_hints
K = <K>
class Config:
    k: Annotated[int, K]
def mine(data): return get_type_hints(Config, include_extras=True)["k"].__metadata__[0]
""",
    "keyword's name": """
def number(**named): return int(next(iter(named))[1:])
def mine(data): return number(k<K>=0)
""",
    "cached recursion": """
import functools
@functools.cache
def count(n): return <K> if n == 0 else count(n - 1)
def mine(data): return count(2)
""",
    "module attribute": "import conf\nconf.K = <K>\ndef mine(data): return conf.get()",
    "module's dict": "import conf\nconf.OPTIONS.update(k=<K>)\ndef mine(data): return conf.OPTIONS['k']",
    "module's class": "from conf import Config\nConfig.k = <K>\ndef mine(data): return Config().k",
    "module's function": "import conf\nconf.base = lambda: <K>\ndef mine(data): return conf.through_base()",
    "module imported again inside": "import conf\nconf.K = <K>\ndef mine(data):\n    import conf\n    return conf.K",
    "environment": "import os\nos.environ['MY_K'] = '<K>'\ndef mine(data): return int(os.environ['MY_K'])",
    "library setting": """
import sklearn
sklearn.set_config(working_memory=<K>)
def mine(data): return sklearn.get_config()["working_memory"]
""",
    "library attribute": "import colorsys\ncolorsys.my_k = <K>\ndef mine(data): return colorsys.my_k",
}
CONF = """
K = 1
OPTIONS = {"k": 1}
class Config:
    k = 1
def get(): return K
def base(): return 1
def through_base(): return base()
"""


def write_form(folder, form, k, extra=""):
    source = FORMS[form].replace("<K>", str(k)) + extra
    return written(folder, {"mine.py": source.encode(), "conf.py": CONF.encode()}) / "mine.py"
