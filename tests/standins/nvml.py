"""pynvml's functions, answering from the recording of a healthy card, with whatever the test planted on top."""

import csv
import itertools
import json
import time
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

DATA = Path(__file__).parents[1] / "data"
# Long enough that a starved test machine cannot make a loaded card look idle.
STAYS_WARM_SECONDS = 3


@cache
def recording(model):
    return json.loads((DATA / f"{model}-nvml.json").read_text())


def telemetry(model, phase):
    with (DATA / f"{model}-telemetry.csv").open() as file:
        return [row for row in csv.DictReader(file) if row["phase"] == phase]


class Nvml:
    def __init__(self, pynvml, server):
        self.pynvml, self.server, self.state = pynvml, server, Path(server["state"])
        self.xids_told = 0

    def call(self, name, *args):
        if name == "nvmlInit":
            return self.unpack(self.server["init"])
        if name == "nvmlDeviceGetCount":
            return len(self.server["cards"])
        if name == "nvmlEventSetCreate":
            return SimpleNamespace()
        if name == "nvmlEventSetWait":
            return self.next_xid(self.card(args[0].index))
        card, rest = self.card(args[0] if args else 0), args[1:]
        if card.get("nvml_hangs"):
            time.sleep(600)
        if card.get("lost") and args:
            raise self.pynvml.NVMLError_GpuIsLost
        if name == "nvmlDeviceGetHandleByIndex":
            return args[0]
        if name == "nvmlDeviceRegisterEvents":
            rest[1].index = args[0]
            return None
        if name == "nvmlDeviceGetFieldValues":
            return [self.field(card, *field) for field in rest[0]]
        if name == "nvmlDeviceGetGpuFabricInfo":
            rest[0].contents.state = card.get("fabric_state", 3)
            return 0
        if name == "nvmlDeviceGetNvLinkRemoteDeviceType" and card["links"]:
            return self.pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH
        key = f"{name}({', '.join(map(str, rest))})"
        answers = recording(card["recording"])["calls"] | self.live(card) | card["calls"]
        return self.unpack(answers.get(key, {"error": "NVMLError_NotSupported"}))

    def card(self, index):
        card = self.server["cards"][index]
        if not (self.state / f"struck-{index}").exists():
            return card
        later = card.get("once_loaded", {})
        return card | later | {part: card[part] | later.get(part, {}) for part in ("calls", "fields")}

    def sample(self, card):
        marker = self.state / f"busy-{card['index']}"
        busy = marker.exists() and time.time() - marker.stat().st_mtime < STAYS_WARM_SECONDS
        row = next(self.replay(card["recording"], "burn" if busy else "idle"))
        return row | card.get("idle", {}) | (card.get("burn", {}) if busy else {})

    @staticmethod
    @cache
    def replay(model, phase):
        # The burn's first seconds are its ramp.
        return itertools.cycle(telemetry(model, phase)[60 if phase == "burn" else 0 :])

    def live(self, card):
        row = self.sample(card)
        # Known by another id, as in a container.
        ours = [int(file.suffix[1:]) + 10**6 for file in self.state.glob(f"context-{card['index']}.*")]
        values = {
            "nvmlDeviceGetTemperature(0)": int(row["temp_c"]),
            "nvmlDeviceGetClockInfo(1)": int(row["sm_mhz"]),
            "nvmlDeviceGetUtilizationRates()": {"gpu": int(row["gpu_pct"]), "memory": int(row["mem_pct"])},
            "nvmlDeviceGetCurrentClocksThrottleReasons()": int(row["reasons"], 16),
            "nvmlDeviceGetComputeRunningProcesses()": [{"pid": pid} for pid in ours + card.get("pids", [])],
        }
        return {key: {"value": value} for key, value in values.items()}

    def link_field(self, card, number, link):
        """The recorded cards showed no NVLink, so these follow nvml.h."""
        sent = self.state / f"sent-{card['index']}"
        told = {
            "LINK_COUNT": card["links"],
            "GET_STATE": int(link not in card.get("links_down", ())),
            "GET_SPEED": card.get("link_speeds", {}).get(str(link), 26562),
            "ERROR_DL_CRC": card.get("link_errors", 0) * (link == 7),
            "COUNT_SYMBOL_ERRORS": card.get("symbol_errors", 0) * (link == 7),
            "ERROR_DL_REPLAY": 0,
            "ERROR_DL_RECOVERY": 0,
        }
        if link == 2**32 - 1 and card["links"]:
            told = {"THROUGHPUT_DATA_TX": sum(map(int, sent.read_text().split())) // 1024 if sent.exists() else 0}
        elif link >= card["links"]:
            told = {}
        by_id = {getattr(self.pynvml, f"NVML_FI_DEV_NVLINK_{name}"): value for name, value in told.items()}
        return self.answer(number, self.pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG, by_id.get(number))

    def field(self, card, number, scope):
        fields = recording(card["recording"])["fields"]
        if not (name := next((name for name, field in fields.items() if field["id"] == number), None)):
            return self.link_field(card, number, scope)
        row = self.sample(card)
        live = {
            "NVML_FI_DEV_POWER_INSTANT": int(float(row["power_instant_w"]) * 1000),
            "NVML_FI_DEV_MEMORY_TEMP": int(row["temp_mem_c"]),
        }
        return self.answer(number, fields[name]["valueType"], (live | card["fields"]).get(name, fields[name]["value"]))

    def answer(self, number, value_type, value):
        answer = self.pynvml.c_nvmlFieldValue_t(fieldId=number, valueType=value_type)
        answer.nvmlReturn = self.pynvml.NVML_ERROR_NOT_SUPPORTED if value is None else 0
        answer.value.ullVal = value or 0
        return answer

    def next_xid(self, card):
        if self.xids_told >= len(card.get("xids", [])):
            raise self.pynvml.NVMLError_Timeout
        self.xids_told += 1
        return SimpleNamespace(eventData=card["xids"][self.xids_told - 1])

    def unpack(self, answer):
        if "error" in answer:
            raise getattr(self.pynvml, answer["error"])
        return json.loads(json.dumps(answer["value"]), object_hook=lambda fields: SimpleNamespace(**fields))


def install(pynvml, server):
    nvml = Nvml(pynvml, server)
    for name in dir(pynvml):
        if name.startswith(("nvmlInit", "nvmlDevice", "nvmlSystem", "nvmlEventSet")) and callable(
            getattr(pynvml, name)
        ):
            setattr(pynvml, name, partial(nvml.call, name))
