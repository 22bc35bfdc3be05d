"""`schedules`: when `mogao serve` starts each flow."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from mogao.params.base import Section

CRON_FIELD_COUNT = 5


def _validate_cron(expression: str) -> str:
    try:
        if len(expression.split()) != CRON_FIELD_COUNT:
            raise CronSimError
        CronSim(expression, datetime.now())
    except CronSimError:
        raise ValueError(f"{expression!r} is not five cron fields, such as '0 3 * * 1' for Mondays at 3") from None
    return expression


Cron = Annotated[str, AfterValidator(_validate_cron)] | None


class ScheduleParams(Section):
    """The `schedules` section. A flow without a cron expression is only started manually."""

    refresh: Cron = None
    dataset: Cron = None
    train: Cron = None
    timezone: ZoneInfo = ZoneInfo("UTC")
