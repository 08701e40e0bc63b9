"""The program that runs llama.cpp for `engine.py`. It imports nothing of gofer's, to start fast.

It reads its settings as one line, prints its address, and lives until its input closes, which
happens however the parent ends.
"""

import json
import os
import sys
from functools import reduce


def main() -> None:
    import xllamacpp as llama

    params = llama.CommonParams()
    for path, value in json.loads(sys.stdin.readline()).items():
        *groups, name = path.split(".")
        setattr(reduce(getattr, groups, params), name, value)
    cpu = llama.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_CPU
    if all(device["type"] == cpu for device in llama.get_device_info()):
        # An agent adds a few tokens at a time, and on a CPU flash attention is slower at that.
        params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    server = llama.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # without waiting for a reply that nobody will read


if __name__ == "__main__":
    main()
