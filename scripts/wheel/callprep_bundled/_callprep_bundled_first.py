"""Move this folder, which holds the server's copy of the client, just ahead of site-packages.

The server is built on the client's private modules and stubs, so it needs the client of its own
version, and an installed `callprep-client` may be of any. `callprep_bundled.pth` imports this
when Python starts.
"""

import os
import sys

_folder = os.path.dirname(__file__)
sys.path.remove(_folder)
sys.path.insert(sys.path.index(os.path.dirname(_folder)), _folder)
