"""The platforms that `make matrix` tries. Few rows, chosen so that each Python, PyTorch, CUDA and compiler is in one.

Python 3.11 with PyTorch 2.11, a CUDA 13.0 toolkit and g++ 12 is not here: it is what the ordinary tests run on.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    conda: str  # packages from conda-forge
    pip: str = ""  # and from pip, after them
    extra: str = ""  # of kjit
    compiler: str = ""  # for CXX, where activating the environment doesn't set it
    has_newer_compiler: bool = False  # than the system's libstdc++, which pip's PyTorch would load


ROWS = [
    Row("oldest", "python=3.10 gxx=11 cuda-version=12.4 cuda-nvcc cuda-nvrtc cuda-cudart-dev", pip="torch==2.7.1"),
    Row(
        "conda-cpu", "python=3.12 gxx=13 pytorch=*=cpu_generic* cuda-version=12.1 cuda-nvrtc cuda-cudart-dev cuda-cccl"
    ),
    Row(
        "conda-cuda",
        "python=3.13 gxx=14 pytorch=*=cuda12* cuda-nvcc cuda-cudart-dev libcublas-dev libcusparse-dev libcusolver-dev",
    ),
    Row(
        "wheels-clang",
        "python=3.14 clangxx=19 gxx=13",
        pip="torch==2.11.0",
        compiler="clang++",
        has_newer_compiler=True,
    ),
    Row("newest", "python=3.15 gxx=15", pip="torch", extra="cuda13", has_newer_compiler=True),
]
