"""An Arm core that runs under qemu-user, driven by this machine's Python, so the usual checks apply to it unchanged."""

import ctypes
import functools
import mmap
import subprocess
import tempfile

import numpy as np

from aan_plugin.engine.kernels.native.loader import Core

SHARED_BYTES = 1 << 28  # the file is sparse
ALIGNMENT = 64


class Guest:
    """Stands in for the ctypes library. Each function is a line sent to guest.cpp."""

    def __init__(self, command):
        with tempfile.NamedTemporaryFile() as file:
            file.truncate(SHARED_BYTES)
            self.shared = mmap.mmap(file.fileno(), SHARED_BYTES)
            self.process = subprocess.Popen([*command, file.name], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self.shared_address = int(self._answer())
        self._asking = False

    def __getattr__(self, name):
        return functools.partial(self._ask, name)

    def _ask(self, name, *integers):
        # The garbage collector may close a context during another call, or after the end. The guest's exit frees those.
        if name == "aan_close" and (self._asking or self.process.stdin.closed):
            return None
        self._asking = True
        padded = [*map(int, integers), 0, 0, 0, 0, 0][:5]
        self.process.stdin.write(f"{name} {' '.join(map(str, padded))}\n".encode())
        self.process.stdin.flush()
        answer = self._answer()
        self._asking = False
        return answer if name == "aan_describe" else int(answer)

    def _answer(self):
        line = self.process.stdout.readline()
        if not line:
            raise ChildProcessError(f"the Arm process ended with the status {self.process.wait()}")
        return line


class EmulatedCore(Core):
    def __init__(self, library, guest, cpu):
        self._command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu, guest]
        super().__init__(library)

    def _load(self, path):
        return Guest([*self._command, path])

    def close(self):
        self.functions.process.communicate()
        assert self.functions.process.returncode == 0

    def run(self, context, program, repeats):
        """Copy the program's arrays into the shared file, run it there with their new addresses, and copy them back."""
        guest, calls = self.functions, b"".join(program.calls)
        words = np.frombuffer(calls, np.int64)
        is_address = np.isin(words, [array.ctypes.data for array in program.arrays])
        moved, copies, used = words.copy(), [], len(calls)
        for start, end in _joined_spans(program.arrays):
            place = used + ALIGNMENT + (start - used) % ALIGNMENT
            used = place + end - start
            guest.shared[place:used] = ctypes.string_at(start, end - start)
            moved[is_address & (start <= words) & (words <= end)] += guest.shared_address + place - start
            copies.append((start, slice(place, used)))
        guest.shared[: len(calls)] = moved.tobytes()
        assert guest.aan_run(context, guest.shared_address, len(program.calls), repeats) == 0
        for start, place in copies:
            after = guest.shared[place]
            if after != ctypes.string_at(start, len(after)):  # weights may be read-only
                ctypes.memmove(start, after, len(after))


def _joined_spans(arrays):
    """The ranges of addresses that these arrays cover. Views that overlap share a range."""
    joined = []
    for start, end in sorted(map(_span, arrays)):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    return joined


def _span(array):
    last = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    return array.ctypes.data, array.ctypes.data + (last + array.itemsize if array.size else 0)
