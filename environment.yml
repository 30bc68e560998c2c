# For conda, mamba and Binder:  conda env create -f environment.yml && conda activate cutlass-nb
# With an NVIDIA GPU, add CuPy: conda install -c conda-forge cupy
name: cutlass-nb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - ml_dtypes>=0.5
  - numpy>=2.0
  - pillow>=10
  - platformdirs>=4
  # NVRTC and its headers. CUTLASS 4.2 does not compile with newer ones.
  - cuda-version=13.0
  - cuda-bindings=13.0
  - cuda-cccl
  - cuda-crt
  - cuda-cudart-dev
  - cuda-nvrtc
  - pip
  - pip:
      - --editable .
