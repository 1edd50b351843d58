"""What to run (`Settings`) and how to carry a sweep out (`Options`).

The command line, job files and the Python API all build these two. Both take values as people write them
(`steps="200k"`, `timeout="15m"`) and hold them checked and in one canonical form.
"""

from sweeprun.settings.fields import SETTING_NAMES
from sweeprun.settings.keywords import Settings, check_names, split_keywords
from sweeprun.settings.per_sweep import OPTION_NAMES, Options
from sweeprun.settings.readers import flag_of

__all__ = ["OPTION_NAMES", "SETTING_NAMES", "Options", "Settings", "check_names", "flag_of", "split_keywords"]
