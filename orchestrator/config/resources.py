"""The resources that a user, or a method's declaration, may state."""

from pydantic import BaseModel, ConfigDict, Field


class ResourceSettings(BaseModel):
    """What is left at None is estimated. No amount enters a key; only whether a GPU is used does."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    cpus: int | None = Field(None, ge=1, description="CPUs and threads: 1")
    memory_gb: float | None = Field(None, gt=0, description="Memory to reserve: estimated from the dataset's size")
    extra_memory_gb: float | None = Field(None, ge=0, description="Memory to add to that estimate, as for a model: 0")
    gpu_share: float | None = Field(None, ge=0, le=1, description="Share of one GPU: 0.25, or more on large datasets")
    time_limit: float | None = Field(None, gt=0, description="Seconds for a task: 6 hours per 100,000 cells, or part")
