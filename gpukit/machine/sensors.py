"""What a GPU's sensors say of a trial."""

from gpukit.records import Trial, Usage

SAMPLE_INTERVAL_S = 0.2
OFTEN = 0.2  # of the samples
_ENOUGH_SAMPLES = 5

Cause = tuple[str, str]  # what it is, and what to do


def hardware_throttle(usage: Usage) -> Cause | None:
    """Name throttling that a healthy, well-cooled GPU never does. The power cap is normal."""
    often = {reason for reason, share in (usage.throttles or {}).items() if share >= OFTEN}
    if often & {"thermal", "hardware_thermal"}:
        heat = f" at {usage.peak_temperature_c:.0f} °C" if usage.peak_temperature_c else ""
        return f"it slowed down to cool off{heat}", "Have its cooling and airflow checked."
    if often & {"power_brake", "hardware_slowdown"}:
        return "its hardware slowdown was on", "Have the power supplies and cables checked."
    return None


def gpus_stayed_idle(trial: Trial) -> bool:
    """Tell whether no GPU was used. Light use rounds to 0%, so a process counts as use."""
    return bool(trial.usage) and all(
        usage.samples >= _ENOUGH_SAMPLES
        and usage.peak_use_percent == 0
        and not usage.peak_processes
        for usage in trial.usage
    )
