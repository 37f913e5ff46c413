"""Remedies that several checks give, worded once."""

from pytest_gpuaccept.core.messages import Action, advise

REPLACE_CARD = advise(Action.REPLACE, "Replace the card.")
RESEAT_CARD = advise(Action.RESEAT, "Reseat the card.")
CHECK_AIRFLOW = advise(Action.INSPECT, "Look at the airflow to this slot.")
RESET_TO_REPAIR = advise(Action.RESET, "Reset the card, so that the repair takes effect, and test again.")
