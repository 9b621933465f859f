# The conda route. Dependencies are listed in pyproject.toml; for exact versions use ./run_all.sh and uv.lock.
name: lenslib
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - -e .[catalogs,redrock]
