# From the checkout:  conda env create -f environment.yml && conda activate gpukit
# PyTorch is left out because its build depends on your GPU. Add it to this environment, or
# name an interpreter that has it with the `python` parameter.
name: gpukit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - altair
  - ipywidgets
  - jmespath
  - jupyterlab
  - nbconvert
  - pandas
  - papermill
  - pydantic
  - scipy
  - vl-convert-python
  - pip
  - pip:
      - -e .  # gpukit itself, with the rest of what it needs
