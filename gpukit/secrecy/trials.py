"""A trial's record, without secrets and with them again."""

from gpukit.records import Trial
from gpukit.secrecy.masking import Secrets

# These repeat the parameters, and must match them: a finding looks a trial up by them.
_PLACE = {"case", "axes"}


def masked(trial: Trial, secrets: Secrets) -> Trial:
    changes = secrets.conceal(trial.model_dump(include=_PLACE))
    changes |= secrets.mask(trial.model_dump(include={"details", "failure"}))
    changes["jobs"] = [
        dict(job) | secrets.mask(job.model_dump(include={"command", "error"})) for job in trial.jobs
    ]
    return Trial.model_validate(dict(trial) | changes)


def revealed(trial: Trial, secrets: Secrets) -> Trial:
    told = trial.model_dump(include={*_PLACE, "details", "failure"}) if secrets.own else {}
    return Trial.model_validate(dict(trial) | secrets.reveal(told)) if told else trial
