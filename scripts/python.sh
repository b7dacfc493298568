# shellcheck shell=bash
# The Python package's part of ./dev.

python_prefix=$PWD/.deps/torch
python=$python_prefix/bin/python

# PyPI's PyTorch brings gigabytes of CUDA libraries, so without a GPU it comes from conda-forge if it can.
need_pytorch() {
  ! cmp -s scripts/python-requirements.txt "$python_prefix/requirements.txt" || return 0
  need python
  say "installing into .deps/torch: $(xargs <scripts/python-requirements.txt)"
  rm -rf "$python_prefix"
  if [[ -n $(conda_tool) ]] && ! command -v nvidia-smi >/dev/null; then
    from_conda_forge "$python_prefix" pip "$(sed -n 's/^torch==/pytorch-cpu=/p' scripts/python-requirements.txt)"
  else
    python3 -m venv "$python_prefix"
  fi
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q --disable-pip-version-check \
    -r scripts/python-requirements.txt
  cp scripts/python-requirements.txt "$python_prefix/requirements.txt"
}

# test_python [PYTEST_OPTION...]
test_python() {
  say "test suite: python"
  need_pytorch
  use_ccache
  # With the options of build/, and at its depth, all but the extension comes from the cache.
  local settings=(build-dir=build-wheel wheel.py-api=cp312 cmake.define.WEFT_CUDA_QUICK=ON
    "cmake.define.WEFT_WARNINGS_AS_ERRORS=${CI:-OFF}")
  CC=${CC:-cc} CXX=${CXX:-c++} PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q . \
    --disable-pip-version-check --no-build-isolation "${settings[@]/#/--config-settings=}"
  "$python" -m pytest -q "$@"
}

# Programs of other frameworks, on Gloo and with Weft in its place.
test_frameworks() {
  local packages=('accelerate==1.16.*' 'deepspeed==0.20.*' 'lightning==2.6.*' 'transformers==5.27.*')
  need_pytorch
  say "installing into .deps/torch: ${packages[*]}"
  PIP_ROOT_USER_ACTION=ignore "$python" -m pip install -q --disable-pip-version-check --no-build-isolation \
    -r scripts/python-requirements.txt "${packages[@]}"
  test_python -m '' -rs tests/python/test_frameworks.py
}

# These sources have no entry in build/lint/compile_commands.json.
tidy_python_bindings() {
  local units flags
  mapfile -t units < <(
    if [[ -n $(sources bindings/torch) ]]; then echo bindings/torch/unity.cc; fi
    sources 'bindings/python/*.cc'
  )
  ((${#units[@]})) || return 0
  need_pytorch
  mapfile -t flags < <("$python" -c 'import sysconfig
packages = sysconfig.get_path("platlib")
for folder in f"{packages}/torch/include", f"{packages}/nanobind/include", sysconfig.get_path("include"):
    print(f"-isystem{folder}")')
  printf '%s\n' "${units[@]}" | xargs -P "$(nproc)" -I{} clang-tidy --quiet --header-filter=bindings/ {} -- \
    -std=c++20 -Wall -Wextra -Wno-missing-field-initializers -Iinclude "${flags[@]}" "-isystem$python_prefix/include"
}
