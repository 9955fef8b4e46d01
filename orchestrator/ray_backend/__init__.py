"""The executor that runs jobs on Ray. Importing this package does not import Ray; its modules do."""

IN_A_RAY_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""The environment variable that `ray job submit` sets."""
