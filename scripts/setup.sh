# shellcheck shell=bash
# Shared by the other scripts: finding, installing and building what they need.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# shellcheck disable=SC2034 # the scripts that source this one use it
build_packages=(
  g++ cmake ninja-build ccache libopenmpi-dev openmpi-bin libeigen3-dev libopenblas-dev
  libcli11-dev libfmt-dev libhwy-dev nlohmann-json3-dev libtomlplusplus-dev zlib1g-dev
  libpng-dev libturbojpeg0-dev dataset-fashion-mnist
)
# shellcheck disable=SC2034
test_packages=(
  doctest-dev libboost-context-dev iproute2 python3-venv slurm-wlm slurm-wlm-basic-plugins munge
  bible-kjv
)

say() { printf '==> %s\n' "$*"; }
die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 2
}

has_header() { c++ -std=c++20 -E -x c++ - <<<"#include <$1>" &>/dev/null; }

# Whether what a Debian package provides is there, on a system without dpkg.
is_provided() {
  case $1 in
    g++) command -v c++ ;;
    cmake) command -v cmake ;;
    ninja-build) command -v ninja ;;
    libopenmpi-dev) command -v mpicxx ;;
    openmpi-bin) command -v mpirun ;;
    libeigen3-dev) has_header eigen3/Eigen/Version || has_header eigen3/signature_of_eigen3_matrix_library ;;
    libopenblas-dev) c++ -x c++ - -lopenblas -o /dev/null <<<'int main() {}' ;;
    libcli11-dev) has_header CLI/Version.hpp ;;
    libfmt-dev) has_header fmt/core.h ;;
    libhwy-dev) has_header hwy/base.h ;;
    nlohmann-json3-dev) has_header nlohmann/json_fwd.hpp ;;
    libtomlplusplus-dev) has_header toml++/toml.h ;;
    zlib1g-dev) has_header zlib.h ;;
    libpng-dev) has_header png.h ;;
    libturbojpeg0-dev) has_header turbojpeg.h ;;
    bible-kjv) command -v bible ;;
    doctest-dev) has_header doctest/doctest.h ;;
    libboost-context-dev) has_header boost/context/fiber.hpp ;;
    dataset-fashion-mnist) [[ -d /usr/share/datasets/fashion-mnist ]] ;;
    python3-venv) python3 -c 'import venv, ensurepip' ;;
    iproute2) command -v tc || [[ -x /usr/sbin/tc ]] ;;
    slurm-wlm | slurm-wlm-basic-plugins) command -v sbatch ;;
    ccache) true ;;
    *) command -v "$1" ;;
  esac &>/dev/null
}

# require PACKAGE...: on Debian and Ubuntu, installs those that are missing; elsewhere, lists them.
require() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    for package; do is_provided "$package" || missing+=("$package"); done
    ((${#missing[@]} == 0)) ||
      die "install your system's equivalents of these Debian packages, then run this again: ${missing[*]}"
    return
  fi

  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing with apt-get: ${missing[*]}"
  if ((EUID != 0)); then
    { command -v sudo >/dev/null && sudo true; } ||
      die "that needs root; ask an administrator to run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The Python packages of the tests and the linters, in .venv.
require_python_tools() {
  require python3-venv
  cmp -s test/requirements.txt .venv/requirements.txt && return
  say "Installing test/requirements.txt into .venv"
  python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check -r test/requirements.txt
  cp test/requirements.txt .venv/
}

# install_torch PACKAGE...: from conda-forge into .torch/, where CMake looks for it.
install_torch() {
  local package action=install lacks=false
  for package; do compgen -G ".torch/conda-meta/${package%%=*}-[0-9]*" >/dev/null || lacks=true; done
  $lacks || return 0
  say "Installing $* into .torch/"
  [[ -d .torch ]] || action=create
  micromamba "$action" --yes --quiet --prefix "$PWD/.torch" --override-channels --channel conda-forge "$@"
}

# build PRESET FOLDER [CMAKE_ARGUMENT...] [-- TARGET...]
build() {
  local preset=$1 folder=$2 arguments=() jobs memory_jobs
  shift 2
  while (($# > 0)) && [[ $1 != -- ]]; do arguments+=("$1") && shift; done
  (($# == 0)) || shift
  # A compiler takes up to 1.5 GB.
  jobs=$(nproc) memory_jobs=$(awk '/^MemTotal/ { print int($2 / 1500000) + 1 }' /proc/meminfo)
  say "Building in $folder/"
  cmake --preset "$preset" --log-level=WARNING "${arguments[@]}" >/dev/null
  cmake --build "$folder" --parallel $((jobs < memory_jobs ? jobs : memory_jobs)) --target "${@:-all}"
}

# Lets Open MPI run as root, and with more ranks than cores. Other MPIs ignore these.
allow_any_mpirun() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  # The ranks are local, so a machine without ssh will do.
  command -v ssh >/dev/null || export OMPI_MCA_plm_rsh_agent=false
}
