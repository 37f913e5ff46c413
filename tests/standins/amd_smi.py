"""amd-smi for two MI300Xs, as a program: `amd_smi.py STATE ARGS...`. It lists --violation, and not --throttle."""

import json
import sys
from pathlib import Path

state, command, *flags = sys.argv[1:]
state = json.loads(Path(state).read_text())
if "--help" in flags:
    print("--usage --power --clock --temperature --mem-usage --ecc --ecc-blocks --pcie --violation --json")
elif command == "xgmi":
    for index, (bus_id, links) in enumerate(zip(state["bus_ids"], state["links"], strict=False)):
        print(f"GPU{index}   {bus_id}  {links}")
else:
    card = {"usage": {"gfx_activity": 0}} if "--usage" in flags else {}
    if "--violation" in flags:
        card["throttle"] = {"accumulation_counter": 9000, "prochot_accumulated": 0}
    print(
        json.dumps(
            [
                {"gpu": index, **({"bdf": bus_id} if command == "list" else card)}
                for index, bus_id in enumerate(state["bus_ids"])
            ]
        )
    )
