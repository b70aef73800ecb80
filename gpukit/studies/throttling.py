"""What a GPU's reasons for slowing down mean."""

from gpukit.records import Usage

OFTEN = 0.2  # of the samples

Cause = tuple[str, str]  # what it is, and what to do


def hardware_throttle(usage: Usage) -> Cause | None:
    """Throttling that a healthy, well-cooled GPU never does. The power cap is normal."""
    often = {reason for reason, share in (usage.throttles or {}).items() if share >= OFTEN}
    if often & {"thermal", "hardware_thermal"}:
        heat = f" at {usage.peak_temperature_c:.0f} °C" if usage.peak_temperature_c else ""
        return f"it slowed down to cool off{heat}", "Have its cooling and airflow checked."
    if often & {"power_brake", "hardware_slowdown"}:
        return "its hardware slowdown was on", "Have the power supplies and cables checked."
    return None
