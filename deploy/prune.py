"""Take the Kubernetes client's generated APIs and models out of the image: half of its packages.

nodefacts uses the client only to read a kubeconfig. What that imports stays.
"""

import sys
from importlib import import_module
from pathlib import Path

import_module("kubernetes.aio.config")
import_module("kubernetes.aio.client.rest")
used = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
package = Path(import_module("kubernetes").__path__[0])
for folder in ("client/api", "client/models", "aio/client/api", "aio/client/models"):
    for source in (package / folder).glob("*.py"):
        if str(source) not in used and source.stem != "__init__":
            for file in (source, *source.parent.glob(f"__pycache__/{source.stem}.*")):
                file.unlink()
