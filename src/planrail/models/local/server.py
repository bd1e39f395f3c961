"""The program that holds llama.cpp. It reads its settings, prints its address, and ends when its input closes.

In a process of its own, llama.cpp cannot write to the user's terminal, take over Ctrl-C or bring the program down.
"""

import json
import os
import sys
import threading
from importlib import import_module


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent).start()
    address_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    xllamacpp = import_module("xllamacpp")
    params = xllamacpp.CommonParams()
    params.model.path = settings.pop("path")
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings.pop("threads")
    for name, value in settings.items():
        setattr(params, name, value)
    if all(device["name"] == "CPU" for device in xllamacpp.get_device_info()):
        # On a processor, flash attention halves the speed of writing once the prompt has some hundred tokens.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    server = xllamacpp.Server(params)
    print(server.listening_address, file=address_pipe, flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
