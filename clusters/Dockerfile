# The image of rayjob.yaml. From the root of the checkout: docker build -f clusters/Dockerfile -t REGISTRY/scsweep .
FROM python:3.14
COPY pyproject.toml constraints.txt README.md /src/
COPY scsweep /src/scsweep
COPY orchestrator /src/orchestrator
COPY analysis /src/analysis
COPY tasks /src/tasks
COPY methods /src/methods
COPY cohort /src/cohort
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[cluster]"
