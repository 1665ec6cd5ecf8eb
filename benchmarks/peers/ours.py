"""usage: ours.py stream|calls MODEL SOURCE [DEVICE]"""

import sys
from pathlib import Path

from harness import serve

import lookonce

mode, model, source, device = [*sys.argv[1:], "cpu"][:4]
detector = lookonce.load(model, device=device)
if mode == "stream":
    serve(lambda: sum(1 for _ in detector.stream(source)))
else:
    serve(lambda: len([detector(path) for path in sorted(Path(source).iterdir())]))
