"""Writes the machine's description to a JSON file. It has a process of its own, since a bad driver can hang."""

import json
import os
import shutil
import sys
from pathlib import Path

import torch

from aan_plugin.workflow.bench.machine import describe_machine

if __name__ == "__main__":
    machine = describe_machine()
    machine["CUDA of torch"] = torch.version.cuda or "none"
    machine["C compiler"] = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang") or "none"
    if "gpu" in machine:
        properties = torch.cuda.get_device_properties(0)
        machine["gpu"] += f", sm_{properties.major}{properties.minor}, {properties.total_memory / 2**30:.0f} GiB"
    Path(sys.argv[1]).write_text(json.dumps(machine))
