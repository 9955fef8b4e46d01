"""The private parts of scvi-tools that scsweep uses. pyproject.toml bounds its version for them."""

from typing import Any


def forget_datasets(model_class: Any) -> None:
    """A model class keeps every dataset that it has seen, which would fill a long-lived worker's memory."""
    model_class._setup_adata_manager_store.clear()
    model_class._per_instance_manager_store.clear()
