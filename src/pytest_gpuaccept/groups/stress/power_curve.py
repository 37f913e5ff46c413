"""How a burn's power and temperature rose and fell."""

from pytest_gpuaccept.groups.stress.spec import Burn
from pytest_gpuaccept.runtime.load import Load, Span
from pytest_gpuaccept.runtime.series import summarise


def power_curve(load: Load[Burn]) -> dict[str, float | None]:
    burn, temperature = load.result, load.whole.temperature
    before, after, pulsed = (summarise(load.samples(span)) for span in (burn.rest_before, burn.rest_after, burn.pulsed))
    idle, steady = before.mean("power"), load.steady.mean("power")
    hot, cooled = load.steady.mean(temperature), after.lowest(temperature)
    curve = {"stress.idle_power": idle, "stress.idle_temp": before.mean(temperature)}
    if hot is not None and cooled is not None:
        curve["stress.cooling"] = hot - cooled
    if not (idle and steady and burn.steady):
        return curve

    def crossing(span: Span, share: float, *, rising: bool) -> float | None:
        level = idle + share * (steady - idle)
        crossed = (s.time - span[0] for s in load.samples(span) if s.power is not None and (s.power >= level) == rising)
        return next(crossed, None)

    start = (burn.rest_before[1], burn.steady[0])
    highest, swing = summarise(load.samples(start)).highest("power"), pulsed.readings.get("power")
    return curve | {
        "stress.ramp_time": crossing((start[0], burn.steady[1]), 0.9, rising=True),
        "stress.overshoot": highest and max(0.0, 100 * (highest / steady - 1)),
        "stress.ripple": load.steady.readings["power"].deviation,
        "stress.pulse_swing": swing.highest - swing.lowest if swing else None,
        "stress.fall_time": crossing(burn.rest_after, 0.1, rising=False),
    }
