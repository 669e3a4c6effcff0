"""The partition that a step is for, and the once key that stands for it."""

from typing import Any

from dagster import TimeWindowPartitionsDefinition
from dagster._core.execution.context.invocation import BaseDirectExecutionContext

from lockd_client.errors import InvalidInput
from lockd_shared import periods

_LENGTHS = {"HOURLY": "hour", "DAILY": "day", "WEEKLY": "week", "MONTHLY": "month"}


def key(context: Any, name: str) -> str:
    if not getattr(context, "has_partition_key", False):
        raise InvalidInput(
            f"the guard of {name} uses the partition's key, but this run has no partition, or a range of them"
        )
    return str(context.partition_key)


def once_terms(context: Any, name: str) -> dict[str, Any]:
    """A partition of an hour, day, week or month has the key of the period in which it begins."""
    partition, definition = key(context, name), _definition(context)
    if isinstance(definition, TimeWindowPartitionsDefinition) and (cadence := definition.schedule_type):
        start = definition.time_window_for_partition_key(partition).start
        return {**periods.terms_of(_LENGTHS[cadence.name], start, partition), "timezone": definition.timezone}
    return {"once": partition}


def _definition(context: Any) -> object:
    step = getattr(context, "op_execution_context", context)
    if step.has_assets_def:
        specs = (step.assets_def.specs_by_key[key] for key in step.assets_def.keys)
        return next((spec.partitions_def for spec in specs if spec.partitions_def), None)
    # A context that a test has built for a direct call belongs to no job.
    return None if isinstance(step, BaseDirectExecutionContext) else step.job_def.partitions_def
